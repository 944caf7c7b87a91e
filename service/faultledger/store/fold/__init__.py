"""What a fold commits and publishes: its checkpoint, the state and the decisions."""

"""What an API process keeps so that it can answer reads quickly."""

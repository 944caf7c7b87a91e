"""Quarantines hardware whose faults keep coming back."""

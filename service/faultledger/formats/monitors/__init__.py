"""The events of other monitoring systems."""

"""What other policies would have decided, on the same history."""

"""Commands that work with a stored log."""

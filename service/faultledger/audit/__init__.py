"""Working with a stored log: explain, verify, rebuild, archive and import."""

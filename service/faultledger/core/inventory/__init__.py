"""Which nodes and devices exist, and under which names."""

"""What the scheduler and `apply` report of each node."""

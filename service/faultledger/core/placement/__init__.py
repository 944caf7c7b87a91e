"""Which nodes can take a pod, best first."""

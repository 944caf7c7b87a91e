"""Jobs on Kubernetes. `tracker` gives each its turn, `tracked` chooses its next step, and `restarts` takes that."""

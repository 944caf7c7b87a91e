"""Jobs on Kubernetes: `finder` finds them, `entries` describes them, `restarts` moves them, and `tracker` leads."""

"""Training jobs: which ranks a fault hits, and the recovery that follows."""

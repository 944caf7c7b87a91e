"""`faultledger apply`: carries decisions out on Slurm and Kubernetes, and logs what those report."""

"""Slurm, through `scontrol`."""

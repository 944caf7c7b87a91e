"""Kubernetes, through its API."""

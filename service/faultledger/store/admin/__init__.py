"""Clusters, tokens, backtests and upgrades."""

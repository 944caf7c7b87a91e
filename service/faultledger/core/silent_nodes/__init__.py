"""Nodes whose heartbeats have stopped."""

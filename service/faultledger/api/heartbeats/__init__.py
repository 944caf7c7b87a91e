"""Takes heartbeats, and reports the nodes whose heartbeats have stopped."""

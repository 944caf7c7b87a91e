"""Folding a history with no server: replay and backtests."""

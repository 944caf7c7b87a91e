"""Finds the rank behind a hang or a slowdown. It needs no service and no PyTorch."""

"""Watches an unchanged PyTorch script for the rank behind a hang or a slowdown."""

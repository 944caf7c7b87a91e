"""Kernel logs, and what GPU drivers write in them."""

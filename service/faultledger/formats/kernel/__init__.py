"""Kernel logs: what drivers write in them, and the forms in which people gather them."""

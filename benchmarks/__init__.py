"""Measures the real service. docs/performance.md has the method and the figures."""

"""Filters that judge one fault by its own history and its neighbours."""

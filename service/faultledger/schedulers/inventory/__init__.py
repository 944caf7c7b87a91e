"""Keeps the inventory current from a scheduler: a module reads each, `changes` compares, and `sync` sends."""

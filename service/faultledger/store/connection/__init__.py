"""Connections to Postgres and Redis, and how statements and values travel on them."""

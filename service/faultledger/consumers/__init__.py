"""Consumers of decisions: schedulers, commands and webhooks."""

"""The web console: static files that call the REST API with the user's own token."""

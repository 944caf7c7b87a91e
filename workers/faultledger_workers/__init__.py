"""The Celery app, its tasks and the sweeper."""

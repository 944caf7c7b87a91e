"""The REST API: thin adapters over the use cases in `runtime`."""

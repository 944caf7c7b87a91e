"""The fault-injection run: `make chaos`, or `python -m tests.chaos --help`."""

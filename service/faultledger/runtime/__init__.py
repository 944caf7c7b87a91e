"""The use cases: append, fold a slice, publish, sweep."""

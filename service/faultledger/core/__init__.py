"""The pure fold: (state, entry) -> decisions, with no I/O, clock or randomness."""

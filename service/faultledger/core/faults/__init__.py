"""The life of a fault: reports open, repeat and close it, and the filters judge it."""

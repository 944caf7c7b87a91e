"""The tasks of tests and rollouts: a site's own, and the built-in `burn-in` and `fabric`."""

"""Recordings: all that one run of the checks read on a node, from which the checks can run again anywhere."""

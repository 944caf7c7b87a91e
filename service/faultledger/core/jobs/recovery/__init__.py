"""A job's recovery, as a state machine."""

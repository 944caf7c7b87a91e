"""The tasks that the agent carries out: resets, reboots and checks."""

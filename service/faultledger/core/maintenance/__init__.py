"""Planned work and operators' silences, which hide the faults that they cause."""

"""From what faults and operators call for to each target's published standing, within the guard's bounds."""

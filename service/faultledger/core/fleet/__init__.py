"""The state that all features share: the rows of nodes, faults and jobs, their indexes, and the policy in force."""

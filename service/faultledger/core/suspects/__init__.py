"""Nodes that jobs name as the culprit of a crash, a hang or a slowdown, although they report no fault.

A named node is not yet bad hardware, so the swap is the experiment. `accusations` follows it within one job, and
`record` keeps what the experiments have shown of each node, and takes the node out.
"""

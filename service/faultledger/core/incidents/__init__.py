"""One cause across many nodes, such as a switch, told from the many faults that it looks like.

1. Each fault that takes its node out is noted in an `Onset` for every domain of that node. Enough of them make a *hit*.
2. The faults of a hit are *excused* at once, so that no repair starts, and wait in the one `Gathering`.
3. A moment later, when the whole extent has shown, the domain that explains most of them becomes an `Incident`.
"""

"""Takes nodes through a named task, a few at a time: a test, or the rollout of a change.

    to do -> waiting for jobs -> working -> [rebooting -> settling] -> [checking] -> done

Entries only record what has happened. All that follows is worked out by `progress`, in a step of its own, from the
nodes' settled standings. So a fault, a hold or a new policy at any moment needs no special case.
"""

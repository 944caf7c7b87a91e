"""From a node that is out to one that is back, or to a person.

    fault -> out -> jobs leave -> reset -> reboot -> escalate
                                    |        |
                                    +--------+--> verify -> back in service

A node that has died, or whose reboot hangs, is power-cycled first, where something can do that.

Nothing here remembers which rung a node is on. A failure sets a quarantine that calls for the next one, and the
stages order whatever the demands call for and nothing bars. So a hold, a restart or a new fault needs no special case.
"""

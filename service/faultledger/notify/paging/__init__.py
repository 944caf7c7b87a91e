"""Tells people of what needs them.

    service ─▶ survey ─▶ concerns ─▶ causes ─▶ bursts ─▶ wording ─▶ an outbox for each target ─▶ couriers

The service's present state says what holds, and its decisions say what came and went between two looks. A burst of
concerns becomes one message, which is put in the outboxes in the same write that marks them as told. So a restart at
any moment loses nothing.
"""

"""Pages people about what needs them.

    service ─▶ poll ─▶ conditions ─▶ causes ─▶ bursts ─▶ wording ─▶ an outbox for each target ─▶ senders

The service's views say which conditions are active, and its decisions say which came and went between two polls. A
burst of conditions becomes one message, which is put in the outboxes in the same write that marks them as paged. So a
restart at any moment loses nothing.
"""

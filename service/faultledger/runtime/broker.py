"""Celery's Redis transport, made to follow a failover."""

import time
from typing import Any

import redis
from kombu.transport import redis as kombu_redis

_ANSWER_SECONDS = 5  # Redis answers each BRPOP within a second, if only to say that the queue is empty


class Channel(kombu_redis.Channel):
    from_transport_options = (*kombu_redis.Channel.from_transport_options, "connection_class", "connection_class_ssl")
    _in_poll: Any  # the connection on which a BRPOP is under way
    _asked = 0.0

    def _brpop_start(self, *args: Any, **options: Any) -> None:
        self._asked = time.monotonic()
        super()._brpop_start(*args, **options)  # type: ignore[misc]

    def check_for_timeout(self) -> None:
        """The event loop has no timeout for this answer, so a host that is gone would hold it for hours."""
        if self._in_poll and time.monotonic() > self._asked + _ANSWER_SECONDS and not self._in_poll.can_read():
            waiting, self._in_poll = self._in_poll, None
            waiting.disconnect()
            raise redis.ConnectionError(f"Redis did not answer within {_ANSWER_SECONDS} s")


class Transport(kombu_redis.Transport):
    Channel = Channel
    channels: Any

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        super().register_with_event_loop(connection, loop)
        loop.call_repeatedly(1, self._check_for_timeout)

    def _check_for_timeout(self) -> None:
        for channel in self.channels or ():
            channel.check_for_timeout()

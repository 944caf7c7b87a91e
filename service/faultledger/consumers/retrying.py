"""How a long-running command gets through trouble that may pass."""

from collections.abc import Callable

from faultledger.client import ServiceError, Unreachable


def is_outage(error: Exception) -> bool:
    """The service is away or failing, and has not refused."""
    return isinstance(error, Unreachable) or (isinstance(error, ServiceError) and error.status >= 500)


class WarnOnce:
    """Warns of a problem when it begins or changes, and not at each retry."""

    def __init__(self, warn: Callable[[str], None], when_over: str | None = None) -> None:
        self._warn, self._when_over = warn, when_over
        self._problem: str | None = None

    def update(self, problem: str | None) -> None:
        if problem != self._problem and (message := problem or self._when_over):
            self._warn(message)
        self._problem = problem

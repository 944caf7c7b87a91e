"""The pauses between retries."""


class Backoff:
    """In seconds. Each pause is twice the last, up to `longest`."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = min(first, longest)
        self._longest = longest

    def pause(self) -> float:
        pause, self._next = self._next, min(2 * self._next, self._longest)
        return pause

    def reset(self) -> None:
        self._next = self._first

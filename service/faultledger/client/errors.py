"""What a call to the service can raise."""

from typing import Any

from faultledger.errors import UserError


class Unreachable(UserError):
    """The service gave no answer, or stayed too busy, for as long as the client would retry."""


class ServiceError(UserError):
    """The service refused. `problem` is the body of its answer."""

    def __init__(self, message: str, status: int, problem: dict[str, Any]) -> None:
        super().__init__(message)
        self.status = status
        self.problem = problem

"""What one runner was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    """Durations are seconds."""

    command: list[str]
    job: str
    attempt: int | None
    owner: dict[str, str]  # user, account and name
    node: str
    nodes: list[str]  # those that start
    spares: list[str]
    address: str | None
    crash_retries: int
    hang_after: float | None
    start_within: float | None
    progress: Path | None
    ignore_output: bool
    watch: bool
    replace_slow: bool
    lost_after: float
    wait_for_service: float

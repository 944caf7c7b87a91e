"""What following jobs asks of the service, and sends to it."""

import uuid
from typing import TypeVar

from faultledger.client import ServiceError
from faultledger.client.client import segment
from faultledger.model import levels
from faultledger.model.entries import AgentAnswer, JobEnded, JobPlaced
from faultledger.model.view_types import JobView, NodeView
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.apply.outbox import ApplyOutbox

T = TypeVar("T")


class JobLedger:
    def __init__(self, ctx: ApplyContext) -> None:
        self.is_shadow = False
        self.outdated: set[str] = set()  # the jobs whose views have to be read again
        self._client = ctx.client
        self._outbox = ApplyOutbox(ctx.client, ctx.source, dry_run=ctx.dry_run, warn=ctx.warn)  # the other has a thread
        self._is_ahead = False
        self._nodes: dict[str, NodeView | None] = {}

    def add(self, entry: JobPlaced | JobEnded | AgentAnswer, id: str | None = None) -> None:
        self._outbox.add(id or uuid.uuid4().hex, entry)
        self.outdated.add(entry.job)
        self._is_ahead = True

    def send(self) -> None:
        self._outbox.send()

    def begin_turn(self) -> bool:
        """False while the service's views lack our last entries."""
        self._outbox.send()
        self._is_ahead, self._nodes = self._is_ahead and not self._outbox.is_folded(), {}
        return not self._is_ahead

    def job(self, name: str) -> JobView | None:
        return self._get(f"jobs/{segment(name)}", JobView)

    def is_out(self, node: str) -> bool:
        view = self._node(node)
        return view is not None and levels.is_out(view.live_action)

    def is_off(self, node: str, since: float) -> bool:
        """Whether its power is known to have been cut after that time, in Unix seconds."""
        view = self._node(node)
        return view is not None and view.powered_off_at is not None and view.powered_off_at.timestamp() > since

    def _node(self, name: str) -> NodeView | None:
        if name not in self._nodes:
            self._nodes[name] = self._get(f"nodes/{segment(name)}", NodeView)
        return self._nodes[name]

    def _get(self, path: str, kind: type[T]) -> T | None:
        try:
            return self._client.get(path, kind)
        except ServiceError as error:
            if error.status != 404:
                raise
            return None

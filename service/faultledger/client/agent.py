"""The loop that answers for a training job while the service leads it through a recovery."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from faultledger.client.client import Client, Decision
from faultledger.client.errors import ServiceError, Unreachable
from faultledger.model.entries import FaultKind
from faultledger.model.names import name_key
from faultledger.model.view_types import JobView

T = TypeVar("T")

_log = logging.getLogger(__name__)
_POLL_SECONDS = 2
_PAUSE_SECONDS = 1
_COULD_NOT_RUN = 1
_QUESTIONS = ("stop_train", "pause_train", "global_fault", "change_strategy", "save_and_exit", "stress_test")
_GO_ON = ("recovered", "stop_switch")


@dataclass(frozen=True)
class Failed:
    """What a strategy callback returns, in place of False, to rule out other strategies for this recovery."""

    exclude: Sequence[str] = ()


class _AgentClosed(Exception):
    """`close` was called while the service was away."""


class Agent:
    """Calls back, one call at a time, for each step that the service awaits, and sends the answers.

    It keeps nothing: a new agent carries on where the last one died. A step that was not answered is then called
    back again, so a callback must bear being repeated. An exception in a callback ends `run` with no answer sent.
    """

    def __init__(
        self,
        client: Client,
        job: str,
        *,
        stop: Callable[[Decision], object],
        offer: Callable[[Decision], Iterable[str]],
        strategy: Callable[[str, Decision], bool | Failed],
        stress_test: Callable[[Decision], Mapping[int, int]] | None = None,
        notify: Callable[[Decision], object] | None = None,
    ) -> None:
        self._client = client
        self._job = job
        self._stop = stop
        self._offer = offer
        self._strategy = strategy
        self._stress_test = stress_test or (lambda decision: dict.fromkeys(decision["ranks"], _COULD_NOT_RUN))
        self._notify = notify or (lambda _: None)
        self._closed = threading.Event()
        self._handled: set[int] = set()  # what was called back, and may still be listed as awaited

    def run(self) -> None:
        """Runs until `close`, and waits out any outage of the service."""
        try:
            while not self._closed.is_set():
                self._follow(self._start())
        except _AgentClosed:
            return

    def close(self) -> None:
        """Makes `run` return within seconds. Call it from any thread, or from a callback."""
        self._closed.set()

    def report_fault(self, ranks: Iterable[int], kind: FaultKind = "normal") -> None:
        """Opens a recovery for a fault that the training processes saw themselves."""
        self._client.send({"type": "agent", "job": self._job, "message": "fault", "ranks": list(ranks), "kind": kind})

    def is_awaited(self, decision: Decision) -> bool:
        """Whether the service still waits for this step. A callback that waits long should ask now and then."""
        return any(each["seq"] == decision["seq"] for each in _awaited(self._view()))

    def _start(self) -> int:
        """The cursor to follow from, once any answer that an earlier agent sent has been folded."""
        status = self._patiently(self._client.cluster_status)
        position = status.position
        while not status.has_folded(position):
            self._pause()
            status = self._patiently(self._client.cluster_status)
        self._handled.clear()
        return status.decided

    def _follow(self, cursor: int) -> None:
        """Returns when the service has lost decisions, so that the cursor means nothing any more."""
        unjudged: list[Decision] = []
        view, stale = None, True
        while not self._closed.is_set():
            if stale:
                view = self._view()
            try:
                decisions, cursor = self._page(cursor, wait=None if stale else _POLL_SECONDS)
            except ServiceError as error:
                if error.status == 409:
                    return
                raise
            news = [each for each in decisions if self._concerns(each)]
            unjudged += news
            # Act only on a view that the stream has caught up with, and has not overtaken.
            if stale and not news:
                self._act(unjudged, view)
                unjudged = []
            stale = bool(news)

    def _concerns(self, decision: Decision) -> bool:
        return decision["action"] == "resync" or name_key(decision.get("job") or "") == name_key(self._job)

    def _page(self, cursor: int, wait: float | None) -> tuple[list[Decision], int]:
        return self._patiently(lambda: self._client.decisions(cursor, wait=wait, shadow=False))

    def _act(self, seen: list[Decision], view: JobView | None) -> None:
        """The job's current state says what to do. The stream says when to look, and how recoveries ended."""
        due = {each["seq"]: each for each in (*seen, *_awaited(view)) if _holds(each, view)}
        fresh = [due[seq] for seq in sorted(due) if seq not in self._handled]
        self._handled = set(due)
        # `recover` cannot finish before the `reschedule` that follows it, so questions go last.
        for decision in sorted(fresh, key=_needs_answer):
            if self._closed.is_set():
                return
            if len(fresh) > 1 and _needs_answer(decision) and not self.is_awaited(decision):
                continue  # the service moved on during an earlier callback
            if answer := self._call_back(decision):
                self._answer(decision, answer)

    def _call_back(self, decision: Decision) -> dict[str, Any] | None:
        match decision["action"]:
            case "stop_train" | "pause_train":
                self._stop(decision)
                return {"message": "stopped"}
            case "global_fault":
                return {"message": "offer", "strategies": list(self._offer(decision))}
            case "stress_test":
                return {"message": "tested", "results": dict(self._stress_test(decision))}
            case "change_strategy" | "save_and_exit":
                name = decision.get("strategy") or "dump"
                outcome = self._strategy(name, decision)
                if name == "exit":
                    return None
                if isinstance(outcome, Failed):
                    return {"message": "result", "strategy": name, "ok": False, "exclude": list(outcome.exclude)}
                return {"message": "result", "strategy": name, "ok": bool(outcome)}
        self._notify(decision)
        return None

    def _answer(self, decision: Decision, answer: dict[str, Any]) -> None:
        entry = {"type": "agent", "id": uuid.uuid4().hex, "job": self._job, "recovery": decision["recovery"], **answer}
        self._patiently(lambda: self._client.send(entry))

    def _view(self) -> JobView | None:
        try:
            return self._patiently(lambda: self._client.job(self._job))
        except ServiceError as error:
            if error.status == 404:
                return None
            raise

    def _patiently(self, call: Callable[[], T]) -> T:
        while True:
            try:
                return call()
            except (Unreachable, ServiceError) as error:
                if isinstance(error, ServiceError) and error.status < 500:
                    raise
                _log.warning("the agent of job %s will try again: %s", self._job, error)
                self._pause()

    def _pause(self) -> None:
        if self._closed.wait(_PAUSE_SECONDS):
            raise _AgentClosed


def _awaited(view: JobView | None) -> list[Decision]:
    return [each for each in view.recovery.awaiting if not each.get("shadow")] if view and view.recovery else []


def _needs_answer(decision: Decision) -> bool:
    return decision["action"] in _QUESTIONS and decision.get("strategy") != "exit"


def _holds(decision: Decision, view: JobView | None) -> bool:
    """Whether a decision is still worth acting on. An `exit` that is late would kill a job that has recovered."""
    if view is None:
        return False
    if decision["action"] in _GO_ON or any(each["seq"] == decision["seq"] for each in _awaited(view)):
        return True
    ends_the_run = decision["action"] == "kill_master" or decision.get("strategy") == "exit"
    if view.recovery:
        return ends_the_run and any(step.seq == decision["seq"] for step in view.recovery.steps)
    return (ends_the_run or decision["action"] == "job_failed") and view.state == "failed"

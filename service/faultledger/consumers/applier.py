"""Keeps a scheduler's nodes in step with their live standings."""

import hashlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from faultledger.client import Client, ServiceError, Unreachable
from faultledger.consumers.scheduler import Change, Failure, NodeNames, Scheduler, SchedulerError, SchedulerNode
from faultledger.consumers.standings import Standing, Standings
from faultledger.errors import UserError

_LONGEST_POLL = 20.0
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 10.0
_RACE_ATTEMPTS = 3
_BATCH = 1_000


class NodeUpdate(Struct, frozen=True):
    node: str
    action: str
    ok: bool
    message: str


class Applier:
    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        *,
        dry_run: bool,
        show: Callable[[NodeUpdate], None],
        warn: Callable[[str], None],
    ) -> None:
        self._client = client
        self._scheduler = scheduler
        self._dry_run = dry_run
        self._show = show
        self._warn = warn
        self._standings = Standings(client)
        self._names = NodeNames(())
        self._shown: dict[str, NodeUpdate] = {}
        self._unsent: dict[str, dict[str, Any]] = {}

    def once(self) -> bool:
        """Compares every node. True if the scheduler is now as the standings say."""
        self._check_role()
        self._standings.reload()
        self._sync(everything=True)
        return all(outcome.ok for outcome in self._shown.values())

    def run(self, interval: float) -> None:
        """Acts on decisions as they come, and compares every node each `interval` seconds, for ever."""
        compare_at, pause, problem = 0.0, _FIRST_RETRY, None
        while True:
            try:
                if not compare_at:
                    self._check_role()
                wait = min(compare_at - time.monotonic(), _LONGEST_POLL)
                everything = wait <= 0 or not self._standings.catch_up(round(wait, 3))
                if everything:
                    self._standings.reload()
                done = self._sync(everything=everything)
            except UserError as error:
                if not _passes(error):
                    raise
                if str(error) != problem:
                    self._warn(f"{error}; trying again")
                problem = str(error)
                time.sleep(pause)
                compare_at, pause = time.monotonic(), min(pause * 2, _LONGEST_RETRY)
                continue
            if problem:
                self._warn(f"in touch with the service and {self._scheduler.name} again")
                problem = None
            if everything:
                compare_at = time.monotonic() + interval
            if not done:
                compare_at = min(compare_at, time.monotonic() + pause)
                pause = min(pause * 2, interval)
            elif everything:
                pause = _FIRST_RETRY

    def _check_role(self) -> None:
        role = self._client.request("GET", "/v1/whoami")["role"]
        if role in ("reporter", "reader") and not self._dry_run:
            raise UserError(f"apply needs a token with the role scheduler, to report what it did; this one is {role}")

    def _sync(self, *, everything: bool) -> bool:
        """False if a change failed, and is worth another try."""
        waiting = [standing for standing in self._standings.nodes.values() if standing.unanswered]
        if not waiting and not everything:
            return True
        try:
            found = [] if everything else [self._find(standing) for standing in waiting]
            names = None if everything or None in found else set(filter(None, found))
            for attempt in range(1, _RACE_ATTEMPTS + 1):
                failures = self._compare(names, last_try=attempt == _RACE_ATTEMPTS)
                if not any(failure.raced for failure in failures):
                    break
        except SchedulerError as error:
            for standing in waiting:
                self._answer(standing, ok=False, message=str(error))
            self._send()
            raise
        self._send()
        return not failures

    def _compare(self, names: set[str] | None, last_try: bool) -> list[Failure]:
        nodes = self._scheduler.read(names)
        if names is not None and not names <= nodes.keys():
            return self._compare(None, last_try)
        if names is None:
            self._names = NodeNames(nodes)
        standings_of: dict[str | None, list[Standing]] = {}
        for standing in self._standings.nodes.values():
            standings_of.setdefault(self._find(standing), []).append(standing)

        changes = {}
        for name, node in nodes.items():
            worst = _worst(standings_of.get(name, ()))
            label = self._scheduler.label(worst.action, worst.reason) if worst and not node.theirs else None
            if label != node.ours or node.stale:
                changes[name] = Change(node, label)
        failures = {} if self._dry_run else self._scheduler.write(list(changes.values()))

        for standing in standings_of.get(None, ()):
            if standing.out:
                self._conclude([standing], False, f"{self._scheduler.name} has no node that matches this name")
            else:
                self._shown.pop(standing.node, None)
            standing.unanswered = []
        for name, node in nodes.items():
            standings, failure = standings_of.get(name) or [Standing(node=name)], failures.get(name)
            if failure and (last_try or not failure.raced):
                self._conclude(standings, False, f"not changed in {self._scheduler.name}: {failure.reason}")
            elif not failure and (name in changes or any(s.out or s.unanswered for s in standings)):
                words = self._words(node, _worst(standings), changed=name in changes)
                self._conclude(standings, True, words, acted=name in changes and not self._dry_run)
                for standing in standings:
                    standing.unanswered = []
        return list(failures.values())

    def _find(self, standing: Standing) -> str | None:
        found = self._names.find(standing.node)
        if found or not (standing.out or standing.unanswered):
            return found
        return next(filter(None, map(self._names.find, self._standings.aliases(standing.node))), None)

    def _words(self, node: SchedulerNode, worst: Standing | None, *, changed: bool) -> str:
        scheduler = self._scheduler
        if node.theirs:
            return f"left as it is: {node.theirs}"
        would = "would be " if self._dry_run and changed else ""
        if worst:
            return f"{would}{scheduler.taken_out} in {scheduler.name}: {worst.reason}"
        if node.ours is None:
            return f"not {scheduler.taken_out} in {scheduler.name}"
        return f"{would}{scheduler.put_back} in {scheduler.name}" + (", but it is still down" if node.down else "")

    def _conclude(self, standings: list[Standing], ok: bool, message: str, *, acted: bool = False) -> None:
        subject = _worst(standings) or standings[0]
        outcome = NodeUpdate(subject.node, subject.action, ok, message)
        is_news = acted or self._shown.get(subject.node) != outcome
        if is_news:
            self._shown[subject.node] = outcome
            self._show(outcome)
        for standing in standings:
            if is_news or standing.unanswered:
                self._answer(standing, ok=ok, message=message)

    def _answer(self, standing: Standing, *, ok: bool, message: str) -> None:
        if self._dry_run:
            return
        message = message[:500]
        # The id makes the same answer a duplicate, after a restart too.
        digest = hashlib.sha256(message.encode()).hexdigest()[:12]
        for seq in standing.unanswered or filter(None, [standing.seq]):
            entry = {"type": "applied", "decision": seq, "ok": ok, "message": message}
            self._unsent[f"{seq}-{digest}"] = entry

    def _send(self) -> None:
        source = f"apply-{self._scheduler.name.lower()}"
        while ids := list(self._unsent)[:_BATCH]:
            receipt = self._client.append({**self._unsent[id], "id": id, "source": source} for id in ids)
            if receipt.rejected:
                self._warn(f"the service did not log what was done: {receipt.rejected[0]}")
            for id in ids:
                del self._unsent[id]


def _worst(standings: Iterable[Standing]) -> Standing | None:
    """Until an alias joins them, two of our names can be one node of the scheduler's."""
    return max((standing for standing in standings if standing.out), key=lambda s: s.rank, default=None)


def _passes(error: UserError) -> bool:
    return isinstance(error, Unreachable | SchedulerError) or (isinstance(error, ServiceError) and error.status >= 500)

"""Keeps a scheduler's nodes in step with their live standings, and the log in step with the scheduler."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from faultledger.backoff import Backoff
from faultledger.consumers.retrying import WarnOnce, is_outage
from faultledger.errors import UserError
from faultledger.model.entries import Applied
from faultledger.schedulers.apply.context import ApplyContext, NodePair, SchedulerExecutor
from faultledger.schedulers.apply.history import OutageHistory
from faultledger.schedulers.apply.readback import Readback
from faultledger.schedulers.apply.standings import NodeStanding, Standings
from faultledger.schedulers.scheduler import (
    ELASTIC_LABEL,
    ChangeFailure,
    NodeChange,
    NodeNames,
    NodeUpdate,
    Scheduler,
    SchedulerError,
    SchedulerNode,
)

_LONGEST_POLL = 20.0
_WATCH_EVERY = 3.0  # seconds between reads of the nodes on which a repair or a check waits
_WATCH_REST = 4  # and at least this many times as long as the last read took
_NEWS_EVERY = 1.0  # seconds between looks at whether the scheduler has changed, where it tells
_NEWS_REST = 10  # a comparison for that waits this many times as long as the last one took
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 10.0
_RACE_ATTEMPTS = 3


class Applier:
    def __init__(self, ctx: ApplyContext, scheduler: Scheduler, executors: Sequence[SchedulerExecutor] = ()) -> None:
        self._ctx, self._scheduler, self._executors = ctx, scheduler, executors
        self._standings = Standings(ctx.client, shadow=ctx.dry_run)
        self._readback = Readback(ctx.outbox, scheduler.name)
        self._history = OutageHistory(ctx.client, ctx.clocks)
        self._names = NodeNames(())
        self._present: set[str] = set()  # our names of the nodes that the scheduler had at the last full comparison
        self._refused: set[str] = set()  # nodes that should be out, and that the scheduler would not take out
        self._watched: set[str] = set()
        self._shown: dict[str, NodeUpdate] = {}
        self._steps_shown: dict[str, set[NodeUpdate]] = {}

    def once(self) -> bool:
        """Compares every node. True if the scheduler is now as the standings say."""
        self._check_role()
        self._reload()
        self._sync(everything=True)
        steps = (step for steps in self._steps_shown.values() for step in steps)
        return all(outcome.ok for outcome in (*self._shown.values(), *steps))

    def turns(self, interval: float, has_changed: Callable[[], bool] | None = None) -> Iterator[bool]:
        """Acts on decisions as they come, and compares every node each `interval` seconds or after a change, for ever.

        After each turn, it yields whether faulty nodes are being taken out.
        """
        compare_at, watch_at, rested_at = 0.0, 0.0, 0.0
        after_error, after_failure = Backoff(_FIRST_RETRY, _LONGEST_RETRY), Backoff(_FIRST_RETRY, interval)
        outage = WarnOnce(self._ctx.warn, f"in touch with the service and {self._scheduler.name} again")
        while True:
            try:
                if not compare_at:
                    self._check_role()
                elif has_changed and has_changed():
                    compare_at = min(compare_at, rested_at)
                wait = min(compare_at - time.monotonic(), _NEWS_EVERY if has_changed else _LONGEST_POLL)
                until_watch = max(watch_at - time.monotonic(), 0) if self._watched else wait
                everything = wait <= 0 or not self._standings.catch_up(round(min(wait, until_watch), 3))
                if everything:
                    self._reload()
                started = time.monotonic()
                watch = started >= watch_at
                done = self._sync(everything=everything, watch=watch)
            except UserError as error:
                yield False
                if not (is_outage(error) or isinstance(error, SchedulerError)):
                    raise
                outage.update(f"{error}; trying again")
                time.sleep(after_error.pause())
                compare_at = time.monotonic()
                continue
            outage.update(None)
            after_error.reset()
            if watch or everything:
                # In a storm, each read is long, and the scheduler must be left time for its own work.
                watch_at = time.monotonic() + max(_WATCH_EVERY, _WATCH_REST * (time.monotonic() - started))
            if everything:
                # From start to start, so that a long read does not let a powered-down node be found silent first.
                took = time.monotonic() - started
                compare_at = time.monotonic() + max(interval - took, min(took, interval))
                rested_at = time.monotonic() + _NEWS_REST * took
            if not done:
                compare_at = min(compare_at, time.monotonic() + after_failure.pause())
            elif everything:
                after_failure.reset()
            yield not self._refused

    def _check_role(self) -> None:
        role = self._ctx.client.role()
        if role in ("reporter", "reader") and not self._ctx.dry_run:
            raise UserError(f"apply needs a token with the role scheduler, to report what it did; this one is {role}")

    def _reload(self) -> None:
        is_folded = self._readback.is_ahead and self._ctx.outbox.is_folded()
        self._standings.reload()
        if is_folded:
            self._readback.caught_up()

    def _sync(self, *, everything: bool, watch: bool = False) -> bool:
        """False if a change failed, and is worth another try."""
        decided = [
            each for each in self._standings.nodes.values() if each.unanswered or (each.has_new_decision and each.out)
        ]
        watched = self._watched if watch else set()
        if not (decided or watched or everything):
            return True
        self._standings.reload_repairs()
        try:
            found = [] if everything else [self._find(standing) for standing in decided]
            names = None if everything or None in found else {*filter(None, found), *watched}
            for attempt in range(1, _RACE_ATTEMPTS + 1):
                failures = self._compare(names, last_try=attempt == _RACE_ATTEMPTS)
                if not any(failure.raced for failure in failures):
                    break
        except SchedulerError as error:
            for standing in decided:
                if standing.unanswered:
                    self._answer(standing, ok=False, message=str(error))
            self._ctx.outbox.send()
            raise
        for standing in decided:
            standing.has_new_decision = False
        return not failures

    def _compare(self, names: set[str] | None, last_try: bool) -> list[ChangeFailure]:
        nodes = self._scheduler.read(names)
        if names is not None and not names <= nodes.keys():
            return self._compare(None, last_try)
        if names is None:
            self._names, self._watched, self._refused = NodeNames(nodes), set(), set()
        standings_of: dict[str | None, list[NodeStanding]] = {}
        for standing in self._standings.nodes.values():
            standings_of.setdefault(self._find(standing), []).append(standing)
        for name in nodes:
            standings_of.setdefault(name, [NodeStanding(node=name, is_known=False)])

        nodes = {name: self._with_owner(node, standings_of[name]) for name, node in nodes.items()}
        changes = {name: change for name, node in nodes.items() if (change := self._change(node, standings_of[name]))}
        failures = {} if self._ctx.dry_run else self._scheduler.write(list(changes.values()))
        # Only once a node takes no more work does it mean something that it has none.
        written = self._scheduler.read(changes) if changes and not self._ctx.dry_run else {}
        now = {name: self._with_owner(written.get(name, node), standings_of[name]) for name, node in nodes.items()}
        # Before `applied`, which may be what a repair waits for.
        pairs = self._read_back(now, standings_of)

        for standing in standings_of.get(None, ()):
            self._report_missing(standing)
        if names is None:
            self._present = {each.node for name, standings in standings_of.items() if name for each in standings}
        for name, node in nodes.items():
            standings, failure = standings_of[name], failures.get(name)
            self._refused.discard(name)
            if failure and not failure.raced and changes[name].label and node.ours is None:
                self._refused.add(name)
            if failure and (last_try or not failure.raced):
                self._report(standings, False, f"not changed in {self._scheduler.name}: {failure.reason}")
            elif not failure and (name in changes or any(s.out or s.unanswered for s in standings)):
                message = self._describe(node, _worst(standings), changes.get(name))
                self._report(standings, True, message, acted=name in changes and not self._ctx.dry_run)
                for standing in standings:
                    standing.unanswered = []
        self._ctx.outbox.send()
        self._execute([pair for pair in pairs if pair.node.name not in failures])
        return list(failures.values())

    def _report_missing(self, standing: NodeStanding) -> None:
        name = self._scheduler.name
        listing = self._standings.listing(standing.node) if standing.listed else None
        is_elastic = listing is not None and listing.labels.get(ELASTIC_LABEL) == name
        was_there, is_gone = (
            is_elastic or standing.node in self._present,
            is_elastic and not self._scheduler.hides_nodes,
        )
        is_removed = self._readback.missing(standing, was_there=was_there, is_gone=is_gone)
        if not standing.out:
            self._shown.pop(standing.node, None)
        elif is_removed:
            self._report([standing], True, f"{name} has removed this node")
        else:
            self._report([standing], False, f"{name} has no node that matches this name")
        standing.unanswered = []

    def _with_owner(self, node: SchedulerNode, standings: list[NodeStanding]) -> SchedulerNode:
        """Where the scheduler has written over a drain's reason, the log tells whose the drain was."""
        if node.relabelled_at is None and not node.drained_for_reboot:
            return node
        known = [self._readback.known(standing) for standing in standings]
        # With no wake to account for it, a drain that has no reason comes from slurm.conf.
        is_configured = node.has_no_reason and not (node.off or any(each.off or each.down for each in known))
        if is_configured or any(each.drained for each in known):
            return replace(node, drained=True, theirs=f"someone's drain, now {node.state}")
        if node.timed_out_with_reason and not any(each.rebooting or each.slow_reboot for each in known):
            return replace(node, theirs=f"{node.state}, which may have been someone's drain")
        if node.relabelled_at is None:
            return node
        if node.needs_repair and not any(standing.repairs for standing in standings):
            # Without a repair the drain is not ours to lift. It is no person's either, so someone must be told.
            return replace(node, down=True, theirs=f"the scheduler's own drain: {node.state}")
        if _worst(standings) or any(self._history.was_out(each.node, node.relabelled_at) for each in standings):
            return replace(node, ours="")
        return replace(node, down=True)

    def _change(self, node: SchedulerNode, standings: list[NodeStanding]) -> NodeChange | None:
        worst = _worst(standings)
        label = self._scheduler.label(worst.action, worst.reason) if worst and not node.theirs else None
        revive = not worst and (self._is_cleared(node, standings) or self._is_down_by_our_reboot(node, standings))
        # An agent is to bring it back. Any other node is better replaced.
        keep = bool(label and worst and worst.checks and not worst.needs_person)
        if label and node.ours and node.reboot and node.reboot.is_under_way and not node.stale:
            return None  # the scheduler keeps the reboot's progress in the reason, and may be adding to it
        is_due = label != node.ours or node.stale or revive or (label and node.kept not in (None, keep))
        return NodeChange(node, label, revive, keep) if is_due else None

    def _is_cleared(self, node: SchedulerNode, standings: list[NodeStanding]) -> bool:
        """Whether it is down only for a boot, and has been let back since."""
        if not node.down_for_boot or node.down_since_boot is None or node.theirs:
            return False
        for standing in standings:
            if standing.unanswered:
                self._standings.refresh(standing)
        times = [standing.cleared_at.timestamp() for standing in standings if standing.cleared_at]
        return bool(times) and max(times) > self._ctx.clocks.in_service_time(node.down_since_boot)

    def _is_down_by_our_reboot(self, node: SchedulerNode, standings: list[NodeStanding]) -> bool:
        if not node.down or node.theirs or (node.reboot and node.reboot.is_under_way):
            return False
        if node.reboot and node.reboot.decision:
            return True
        boot = node.down_since_boot
        return boot is not None and any(self._history.ordered_boot(standing.node, boot) for standing in standings)

    def _read_back(
        self, nodes: dict[str, SchedulerNode], standings_of: dict[str | None, list[NodeStanding]]
    ) -> list[NodePair]:
        work = self._scheduler.work([name for name, node in nodes.items() if node.off or _worst(standings_of[name])])
        pairs = []
        for name, node in nodes.items():
            self._watched.discard(name)
            for standing in standings_of[name]:
                pair = NodePair(node, standing, work.get(name))
                self._readback.compare(standing, node, work=pair.work, our_reboot=self._is_our_reboot(pair))
                is_rebooting = node.reboot is not None and node.reboot.is_under_way
                if standing.out or is_rebooting:
                    pairs.append(pair)
                    is_awaited = standing.repairs or (standing.only_awaits_check and (pair.work or node.off))
                    if standing.out and (is_awaited or is_rebooting):
                        self._watched.add(name)
        return pairs

    def _is_our_reboot(self, pair: NodePair) -> bool:
        """Whether that is why the node is down, whoever carries it out."""
        node, standing, _ = pair
        if not node.down or node.theirs:
            return False
        has_timed_out = node.reboot is not None and node.reboot.stage == "timed out"
        if node.reboot and node.reboot.decision and not has_timed_out:
            return node.reboot.is_under_way
        reboots = [repair for repair in standing.repairs if repair.method == "reboot"]
        has_begun = any(repair.claimed_by or node.reboot for repair in reboots)
        # An agent can report the boot before the scheduler has seen the node again.
        is_over = standing.only_awaits_check and self._history.was_rebooted(standing.node, standing.seq)
        return has_begun or is_over or (not has_timed_out and self._is_down_by_our_reboot(node, [standing]))

    def _execute(self, pairs: list[NodePair]) -> None:
        earlier = {pair.standing.node: self._steps_shown.pop(pair.standing.node, set()) for pair in pairs}
        for step in (step for executor in self._executors for step in executor.act(pairs)):
            self._steps_shown.setdefault(step.node, set()).add(step)
            if step not in earlier[step.node]:
                self._ctx.show(step)
        self._ctx.outbox.send()

    def _find(self, standing: NodeStanding) -> str | None:
        found = self._names.find(standing.node)
        if found or not (standing.listed or standing.out or standing.unanswered):
            return found
        listing = self._standings.listing(standing.node)
        return next(filter(None, map(self._names.find, listing.aliases if listing else ())), None)

    def _describe(self, node: SchedulerNode, worst: NodeStanding | None, change: NodeChange | None) -> str:
        scheduler = self._scheduler
        if node.theirs:
            return f"left as it is: {node.theirs}"
        would = "would be " if self._ctx.dry_run and change else ""
        if worst:
            return f"{would}{scheduler.taken_out} in {scheduler.name}: {worst.reason}"
        if change and change.revive:
            return f"{would}resumed in {scheduler.name} after its reboot"
        if node.ours is None:
            return f"not {scheduler.taken_out} in {scheduler.name}"
        return f"{would}{scheduler.put_back} in {scheduler.name}" + (", but it is still down" if node.down else "")

    def _report(self, standings: list[NodeStanding], ok: bool, message: str, *, acted: bool = False) -> None:
        subject = _worst(standings) or standings[0]
        outcome = NodeUpdate(subject.node, subject.action, ok, message)
        is_new = acted or self._shown.get(subject.node) != outcome
        if is_new:
            self._shown[subject.node] = outcome
            self._ctx.show(outcome)
        for standing in standings:
            if is_new or standing.unanswered:
                self._answer(standing, ok=ok, message=message)

    def _answer(self, standing: NodeStanding, *, ok: bool, message: str) -> None:
        message = message[:500]
        # The id makes the same answer a duplicate, after a restart too.
        digest = hashlib.sha256(message.encode()).hexdigest()[:12]
        for seq in standing.unanswered or filter(None, [standing.seq]):
            self._ctx.outbox.add(f"{seq}-{digest}", Applied(node=standing.node, decision=seq, ok=ok, message=message))


def _worst(standings: Iterable[NodeStanding]) -> NodeStanding | None:
    """Until an alias joins them, two of our names can be one node of the scheduler's."""
    return max((standing for standing in standings if standing.out), key=lambda s: s.rank, default=None)

"""Tasks: decisions that await something of one node or several, be it an executor's work or a person's.

A task is opened by its decision, may be claimed, may have a deadline, and ends on each of its nodes with a `Result`.
Each node keeps its own part, so a task needs no row of its own. Every change is recorded in `audit.repairs`.
A part names all the others, so give a large campaign many small tasks. Only its feature ends a task early, so that
must follow `Retired`.

In shadow mode nobody receives a task, so none times out. A live one that is withdrawn meanwhile is set aside, since
its executor still has it. On the return to live, those come back and the shadow ones are dropped, to be opened again
if they are still wanted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from faultledger.core.fleet.node_rows import Node, Result, Task
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import LeftShadow, TargetMoved
from faultledger.core.kernel.timers import deadline, timer
from faultledger.model.decisions import Decision
from faultledger.model.entries import CheckResult, Claim, TaskResult, type_of
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import RepairRecord

KEPT_OF_MESSAGE = 500

TaskHandler = Callable[[Context, Node, str, Task], None]  # with the device

_KINDS: dict[str, "TaskKind"] = {}


@dataclass(frozen=True)
class TaskKind:
    """The handle through which all tasks of one kind are opened, read and ended. A target has at most one of each."""

    name: str  # stored, so a change needs a conversion in `upgrades`
    timed_out: TaskHandler | None = None  # unless it ends the task, the deadline starts again. Claims need one.
    answer_in_shadow: TaskHandler | None = None  # ends it in an executor's place; with none, it stays open
    has_cancel_decision: bool = False  # its executor goes on until it is told otherwise
    follows_alias: bool = True  # it moves to its target's real name, unless that has one of this kind already
    step_for: Callable[[str], str] | None = None  # its `step` in the audit, by device; by default its name

    def __post_init__(self) -> None:
        assert self.name not in _KINDS, f"two kinds of task are named {self.name}"
        _KINDS[self.name] = self

    def on(self, node: Node, device: str = WHOLE_NODE) -> Task | None:
        tasks = node.tasks.get(self.name)
        return tasks.get(device) if tasks else None

    def all_on(self, node: Node) -> Mapping[str, Task]:
        """By device."""
        return node.tasks.get(self.name, {})

    def set_aside_on(self, node: Node) -> Mapping[str, Task]:
        """The live ones that were withdrawn in shadow mode. An answer to one still counts."""
        return node.tasks.get(self._set_aside, {})

    def open(
        self,
        ctx: Context,
        nodes: Sequence[Node],
        decision: Decision,
        device: str = WHOLE_NODE,
        codes: Sequence[str] = (),
    ) -> Task:
        """Issues the decision, and gives the first node's part. Each node must have the target: see `ctx.target`."""
        ctx.issue(decision, nodes[0].key)
        for node in nodes:
            task = Task(
                seq=decision.seq,
                since=ctx.now,
                causes=list(decision.causes),
                codes=list(codes),
                shadow=decision.shadow,
                reason=decision.reason,
                peers=[other.key for other in nodes if other is not node] if len(nodes) > 1 else [],
            )
            node.tasks.setdefault(self.name, {})[device] = task
            self._record(ctx, node, device, task)
        return nodes[0].tasks[self.name][device]

    def await_answer(self, ctx: Context, node: Node, task: Task, timeout: int | None) -> None:
        """Call it at any settling. The deadline runs from the first call with a `timeout`, and None takes it away."""
        if ctx.state.policy.shadow and self.answer_in_shadow:
            _shadow_answer.keep(ctx, node, ctx.now, task.seq)  # in a step of its own: this one's standings are out
        elif ctx.state.policy.shadow or timeout is None:
            _deadline.keep(ctx, node, None, task.seq)
        elif _deadline.due(node, task.seq) is None:
            _deadline.start(ctx, node, timeout, task.seq)

    def has_deadline(self, node: Node) -> bool:
        return _deadline.is_set(node) and any(
            _deadline.due(node, task.seq) is not None for task in self.all_on(node).values()
        )

    def deadline_of(self, node: Node, task: Task) -> int | None:
        return _deadline.running_until(node, task.seq)

    def restart_deadlines(self, node: Node) -> None:
        """They start again at the next `await_answer`."""
        for task in self.all_on(node).values():
            _deadline.cancel(node, task.seq)

    def end(self, ctx: Context, node: Node, device: str, result: Result) -> Task:
        """Ends this node's part. The last to end has no `peers` left, and has all the others' `results`."""
        task = _take(node, self.name, device)
        _deadline.cancel(node, task.seq)
        _shadow_answer.cancel(node, task.seq)
        self._record(ctx, node, device, task, result)
        for peer, _, part in self._other_parts(ctx, task):
            part.peers = [key for key in part.peers if key != node.key]
            part.results[node.key] = result
            ctx.state.save(peer)
        return task

    def read_answer(self, ctx: Context, entry: CheckResult | TaskResult) -> tuple[Node, Task, Result] | None:
        """Records it in the node's history. None, with a note, unless it answers this kind's task on the whole node."""
        key = ctx.state.resolve_node(entry.node)
        history.record_answer(ctx, entry, key)
        node = ctx.state.nodes.get(key)
        task = self.on(node) if node else None
        if node is None or task is None or entry.decision not in (None, task.seq):
            ctx.note("ignored", f"this {type_of(entry)} answers no outstanding {self.name}", node_key=key)
            return None
        outcome = {True: "passed", False: "failed", None: "not_run"}[entry.ok]
        return node, task, Result(outcome=outcome, message=entry.message, values=entry.values)

    def withdraw(self, ctx: Context, node: Node, device: str = WHOLE_NODE, outcome: str = "cancelled") -> Task:
        task = self.end(ctx, node, device, Result(outcome=outcome))
        if self.has_cancel_decision and ctx.state.policy.shadow and not task.shadow:
            node.tasks.setdefault(self._set_aside, {})[device] = task
        return task

    def drop_set_aside(self, node: Node, device: str) -> None:
        if device in self.set_aside_on(node):
            _take(node, self._set_aside, device)

    def _move(self, ctx: Context, source: Node, device: str, node: Node, new_device: str) -> None:
        task = _take(source, self.name, device)
        node.tasks.setdefault(self.name, {})[new_device] = task
        _deadline.move(ctx, source, node, task.seq)
        _shadow_answer.move(ctx, source, node, task.seq)
        # The audit keeps a row for each node's name, and the old one must not stay open.
        self._record(ctx, source, device, task, Result(outcome="renamed"))
        self._record(ctx, node, new_device, task)
        for peer, _, part in self._other_parts(ctx, task):
            part.peers = [node.key if key == source.key else key for key in part.peers]
            ctx.state.save(peer)

    def _claim(self, ctx: Context, node: Node, device: str, task: Task, by: str) -> None:
        for holder, target, part in ((node, device, task), *self._other_parts(ctx, task)):
            part.claimed_by, part.claimed_at = by, ctx.now
            self._record(ctx, holder, target, part)
            ctx.touch(holder.key)  # its deadline may start now

    def _return_to_live(self, ctx: Context, node: Node) -> None:
        for device in [device for device, task in self.all_on(node).items() if task.shadow]:
            self.end(ctx, node, device, Result(outcome="cancelled"))
        for task in self.all_on(node).values():
            _shadow_answer.cancel(node, task.seq)
        for device, task in node.tasks.pop(self._set_aside, {}).items():
            if node.tasks.setdefault(self.name, {}).setdefault(device, task) is task:
                self._record(ctx, node, device, task)

    @property
    def _set_aside(self) -> str:
        return f"{self.name} set aside"

    def _other_parts(self, ctx: Context, task: Task) -> list[tuple[Node, str, Task]]:
        peers = (ctx.state.nodes[key] for key in task.peers if key in ctx.state.nodes)
        return [
            (peer, device, part) for peer in peers for device, part in self.all_on(peer).items() if part.seq == task.seq
        ]

    def _record(self, ctx: Context, node: Node, device: str, task: Task, result: Result | None = None) -> None:
        ctx.state.save(node)
        if not ctx.keep_audit:
            return
        record = RepairRecord(
            seq=task.seq,
            node_key=node.key,
            node=node.name,
            device=node.targets[device].name if device else None,
            step=self.step_for(device) if self.step_for else self.name,
            shadow=task.shadow,
            ordered_at=task.since,
            codes=task.codes,
            reason=task.reason,
            claimed_by=task.claimed_by,
            claimed_at=task.claimed_at,
        )
        if result:
            record.ended_at, record.outcome, record.values = ctx.now, result.outcome, result.values
            record.message = result.message and result.message[:KEPT_OF_MESSAGE]
        ctx.record((task.seq, node.key), record)


def _take(node: Node, kind: str, device: str) -> Task:
    task = node.tasks[kind].pop(device)
    if not node.tasks[kind]:
        del node.tasks[kind]
    return task


def _find(node: Node, seq: int) -> tuple[TaskKind, str, Task] | None:
    found = ((kind, *item) for kind in _KINDS.values() for item in kind.all_on(node).items() if item[1].seq == seq)
    return next(found, None)


@deadline("task_deadline", int)
def _deadline(ctx: Context, node: Node, seq: int) -> None:
    if (found := _find(node, seq)) and found[0].timed_out:
        found[0].timed_out(ctx, node, *found[1:])


@timer("answer_in_shadow", int)
def _shadow_answer(ctx: Context, node: Node, seq: int) -> None:
    if (found := _find(node, seq)) and found[0].answer_in_shadow:
        found[0].answer_in_shadow(ctx, node, *found[1:])


def claim(ctx: Context, entry: Claim) -> None:
    key = ctx.state.resolve_node(entry.node)
    history.record_answer(ctx, entry, key)
    node = ctx.state.nodes.get(key)
    found = _find(node, entry.decision) if node else None
    if node is None or found is None or found[0].timed_out is None:
        ctx.note("ignored", f"this claims decision {entry.decision}, which awaits no executor there", node_key=key)
        return
    kind, device, task = found
    if task.claimed_by is None:
        kind._claim(ctx, node, device, task, entry.by)
    elif task.claimed_by != entry.by:
        ctx.note("ignored", f"{task.claimed_by} has claimed decision {entry.decision} already", node_key=key)


def follow_alias(ctx: Context, moved: TargetMoved) -> None:
    for kind in _KINDS.values():
        if kind.follows_alias and kind.on(moved.source, moved.device) and not kind.on(moved.node, moved.new_device):
            kind._move(ctx, *moved)


def return_to_live(ctx: Context, _: LeftShadow) -> None:
    for key in sorted(ctx.state.nodes):
        for kind in _KINDS.values() if ctx.state.nodes[key].tasks else ():
            kind._return_to_live(ctx, ctx.state.nodes[key])

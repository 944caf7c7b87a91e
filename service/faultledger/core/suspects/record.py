"""The accusations that stand against a node. Each has it checked, and too many need a person."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from faultledger.core.fleet.fault_rows import Lifter
from faultledger.core.fleet.job_rows import Job
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import Row, Stored
from faultledger.core.fleet.state import State
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import NodeListed, NodeOverruled, PolicyChanged
from faultledger.core.kernel.timers import timer
from faultledger.core.repairs import check_tasks
from faultledger.core.suspects.settings import NAME, SUSPECTS, SuspectSettings
from faultledger.model.levels import PRE_SEPARATE
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.times import spell_span, to_datetime
from faultledger.model.view_types import AccusationView

_MOST_KEPT = 32


class PastAccusation(Stored, kw_only=True):
    at: int
    job: str
    user: str  # jobs with no user count as one user's
    is_proved: bool


class Removal(Stored, kw_only=True):
    """A node's going out on one user's account."""

    user: str
    reason: str
    causes: list[int]
    needs_person: bool
    order: int
    is_done: bool = False  # else it waits, since that user's jobs keep enough nodes out


class Suspect(Row, kw_only=True):
    kind = "suspect"
    name: str
    findings: list[PastAccusation] = []
    removal: Removal | None = None

    @property
    def labels_in_index(self) -> Iterable[str]:
        return [self.removal.user] if self.removal else []

    def recent(self, settings: SuspectSettings, now: int) -> list[PastAccusation]:
        return [each for each in self.findings if now - each.at <= settings.within]


def add(
    ctx: Context, job: Job, node: str, reason: str, causes: list[int], *, is_proved: bool, is_checked: bool = False
) -> None:
    """`is_checked`: this accusation is on record already, unproved, and has had the node checked."""
    state, settings = ctx.state, SUSPECTS.of(ctx.state)
    if settings is None:
        return
    if is_checked:
        withdraw(ctx, job, node)
    key, user = state.resolve_node(node), name_key(job.user or "")
    row = state.table(Suspect).get(key) or Suspect(key=key, name=state.node_name(key, node))
    findings = [
        *row.recent(settings, ctx.now),
        PastAccusation(at=ctx.now, job=job.name, user=user, is_proved=is_proved),
    ]
    if len(findings) > _MOST_KEPT:  # one user's unproved ones must not crowd out the rest
        findings.remove(next((each for each in findings if each.user == user and not each.is_proved), findings[0]))
    why_person = _why_a_person(settings, findings, has_checks=state.has_checks(key))
    removal = row.removal
    if why_person or (state.has_checks(key) and not is_checked and removal is None):
        text = f"{reason}: needs a person, since {why_person}" if why_person else f"{reason}: needs a check"
        removal = Removal(user=user, reason=text, causes=causes, needs_person=bool(why_person), order=ctx.next_order())
        if row.removal and row.removal.is_done:
            removal.user = row.removal.user  # it keeps its place among that user's
    elif removal and not removal.is_done and not is_checked:
        removal = replace(removal, user=user)  # this user may have room, though the last had none
    state.put(row := replace(row, findings=findings, removal=removal))
    ctx.note("proved" if is_proved else "unproved", reason, node_key=key, job=job.name)
    _forgetting.set(ctx, row, ctx.now + settings.within)
    if removal and not removal.is_done:
        _taking_out.set(ctx, row, ctx.now)  # in a step of its own, since this one's standings may be out


def _why_a_person(settings: SuspectSettings, findings: list[PastAccusation], *, has_checks: bool) -> str | None:
    if not has_checks:
        return "the node has no checks" if findings[-1].is_proved else None
    within = spell_span(settings.within)
    if findings[-1].is_proved and (proofs := sum(each.is_proved for each in findings)) >= settings.proofs:
        return f"{proofs} accusations of it were proved within {within}"
    users = len({each.user for each in findings})
    return f"the jobs of {users} users accused it within {within}" if users >= settings.users else None


def withdraw(ctx: Context, job: Job, node: str) -> None:
    """The job's last unproved accusation no longer counts. A check that it has led to goes on."""
    if row := ctx.state.table(Suspect).get(ctx.state.resolve_node(node)):
        own = [each for each in row.findings if each.job == job.name and not each.is_proved]
        row.findings = [each for each in row.findings if not own or each is not own[-1]]
        ctx.state.save(row)


@timer("take_out_suspect", str)
def _taking_out(ctx: Context, row: Suspect, _: str) -> None:
    if row.removal:
        _admit(ctx, row.removal.user)
    if row.removal and not row.removal.is_done:
        text = "it stays in service until one of the nodes that this user's jobs keep out is back"
        ctx.note(NAME, text, node_key=row.key)


def _admit(ctx: Context, user: str) -> None:
    """Takes out as many as this user's jobs may keep out, oldest first. One that is out already needs no place."""
    settings = SUSPECTS.of(ctx.state)
    removals = [(row, row.removal) for row in ctx.state.labelled(Suspect, user).values() if row.removal]
    room = (settings.max_out if settings else 0) - sum(_is_quarantined(ctx.state, row.key) for row, _ in removals)
    for row, removal in sorted(removals, key=lambda each: each[1].order):
        is_quarantined = _is_quarantined(ctx.state, row.key)
        if not removal.is_done and (is_quarantined or room > 0):
            removal.is_done, room = True, room - (not is_quarantined)
            ctx.state.save(row)
            node, _ = ctx.target(row.key, WHOLE_NODE, row.name, None)
            check_tasks.require(ctx, row.key, "accused")
            lifted_by: Lifter | None = None if removal.needs_person else "check"
            quarantines.quarantine_target(
                ctx, node, WHOLE_NODE, NAME, removal.reason, removal.causes, level=PRE_SEPARATE, lifted_by=lifted_by
            )


def _is_quarantined(state: State, key: str) -> bool:
    whole = state.nodes[key].targets.get(WHOLE_NODE) if key in state.nodes else None
    return whole is not None and any((held.rule or name) == NAME for name, held in whole.quarantines.items())


def follow_nodes(ctx: Context) -> None:
    """A stage. A node that has passed, or that an operator has released, makes room for the next."""
    table = ctx.state.table(Suspect)
    for key in sorted(ctx.touched & table.keys()) if table else ():
        row = table[key]
        if (removal := row.removal) and removal.is_done and not _is_quarantined(ctx.state, key):
            ctx.state.put(row := replace(row, removal=None))
            _forgetting.keep(ctx, row, _forgetting.due(row) or ctx.now)
            _admit(ctx, removal.user)


@timer("forget_suspect", str)
def _forgetting(ctx: Context, row: Suspect, _: str) -> None:
    if not _is_quarantined(ctx.state, row.key):
        ctx.state.remove(row)


def after_overruling(ctx: Context, overruled: NodeOverruled) -> None:
    """As with any count, nothing stands against a node that an operator has released."""
    if not overruled.device and (row := ctx.state.table(Suspect).get(overruled.node.key)):
        ctx.state.remove(row)
        if row.removal:
            _admit(ctx, row.removal.user)


def follow_policy(ctx: Context, _: PolicyChanged) -> None:
    """A higher `max_out` makes room."""
    for user in sorted({row.removal.user for row in ctx.state.table(Suspect).values() if row.removal}):
        _admit(ctx, user)


def follow_aliases(ctx: Context, listing: NodeListed) -> None:
    state, key = ctx.state, listing.listed.key
    for alias in map(name_key, listing.listed.aliases) if state.table(Suspect) else ():
        if row := state.table(Suspect).get(alias):
            kept = state.table(Suspect).get(key) or row
            findings = row.findings if kept is row else sorted(kept.findings + row.findings, key=lambda each: each.at)
            state.remove(row)
            state.put(
                replace(kept, key=key, name=listing.listed.name, findings=findings, removal=kept.removal or row.removal)
            )


def node_details(state: State, node: Node) -> dict[str, Any]:
    row, settings = state.table(Suspect).get(node.key), SUSPECTS.of(state)
    findings = row.recent(settings, state.meta.clock) if row and settings else []
    return {
        "accusations": [
            AccusationView(job=each.job, time=to_datetime(each.at), proved=each.is_proved) for each in findings
        ]
    }

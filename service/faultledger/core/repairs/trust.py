"""When many nodes do not pass, the test is the likelier fault. It then causes no reboot, and keeps no healthy node out.

A few nodes try it again at intervals, and each pass sends the next. Once it is trusted, the nodes that returned with
no pass make up their check, again a few at a time.
"""

from heapq import nsmallest
from zlib import crc32

from faultledger.core.fleet.fault_rows import Quarantine
from faultledger.core.fleet.node_rows import REPAIRS, VERIFY, Node, Task
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.rows import MAX_CAUSES, Memory, Meta
from faultledger.core.fleet.state import State
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.timers import timer
from faultledger.core.repairs import routine
from faultledger.core.repairs.routine import OwedCheck, Trust
from faultledger.core.repairs.settings import CHECK_SETTINGS, CheckSettings, checks_of, obstacle
from faultledger.core.scheduler.occupancy import has_jobs
from faultledger.model.decisions import SuspicionDecision
from faultledger.model.entries import ResumeChecks
from faultledger.model.levels import CORDON
from faultledger.model.names import WHOLE_NODE
from faultledger.model.view_types import ClusterProblem

NAME = CHECKS

_FLEET_PER_TURN = 50  # in a large fleet, one node in this many may make up its check at a time
_TRIAL = "the suspect test is being tried on it"


class Parked(Memory):
    """On a node that was out for a fault or a hold, and did not pass a suspect test. It stays out."""

    owner = NAME


def suspicion(state: State) -> ClusterProblem | None:
    trust = Trust.of(state.meta)
    if trust is None or not trust.is_suspect:
        return None
    return ClusterProblem(
        "checks",
        f"{len(trust.nodes)} nodes did not pass their check{f' ({trust.example})' if trust.example else ''}, so the "
        "test or something that they share is at fault, and checks cause no reboot or escalation: fix it, and wait "
        "for the next trial or run `faultledger checks resume`",
    )


def count_pass(ctx: Context, node: Node, check: Task) -> None:
    trust, settings = Trust.on(ctx.state.meta), CHECK_SETTINGS.of(ctx.state)
    if settings is None:
        return
    if not trust.is_suspect:
        trust.outliers.pop(node.name, None)
        if trust.results:  # passes matter only beside failures
            _record(ctx, trust, settings, node, passed=True)
        return
    # Of a fleet's checks that began together, the few that pass may well finish last, all in a row.
    if check.since > trust.since or trust.failures <= 2 * settings.suspect_after:
        trust.passes += 1
    if trust.passes >= settings.suspect_after:
        still = {name: until for name, until in trust.outliers.items() if not ctx.passed(until)}
        trust.outliers = still | dict.fromkeys(trust.nodes, ctx.now + settings.suspect_within)
        _trust_again(ctx)
    elif node.key in trust.trying:
        trust.trying.remove(node.key)
        _try_on(ctx, trust, 1, besides=node.key)


def count_failure(ctx: Context, node: Node, reason: str) -> bool:
    """Whether the test takes the blame. If so, this has dealt with the node."""
    trust, settings = Trust.on(ctx.state.meta), CHECK_SETTINGS.of(ctx.state)
    if node.key in trust.trying:
        trust.trying.remove(node.key)
    if settings and not trust.is_suspect and ctx.passed(trust.outliers.get(node.name, -1)):
        _record(ctx, trust, settings, node, passed=False)
        failed = [name for name, _, passed in trust.results if not passed]
        if len(failed) >= settings.suspect_after:
            trust.nodes, trust.example, trust.failures = failed, reason, len(failed) - 1
            _suspect(ctx, trust, settings)
    if trust.is_suspect:
        trust.failures, trust.passes = trust.failures + 1, 0
        _park_or_put_off(ctx, node)
        ctx.note(NAME, f"{reason}, but the test is suspect, so no reboot or escalation follows", node_key=node.key)
    return trust.is_suspect


def _record(ctx: Context, trust: Trust, settings: CheckSettings, node: Node, *, passed: bool) -> None:
    others = [
        each for each in trust.results if each[0] != node.name and not ctx.passed(each[1] + settings.suspect_within)
    ]
    results = [*others, (node.name, ctx.now, passed)][-2 * settings.suspect_after :]
    trust.results = [] if all(passed for _, _, passed in results) else results


def _suspect(ctx: Context, trust: Trust, settings: CheckSettings) -> None:
    trust.is_suspect, trust.since, trust.results, trust.trying = True, ctx.now, [], []
    _next_turn.set(ctx, ctx.state.meta, ctx.now + settings.turn)
    for _, node in sorted(ctx.state.nodes.items()):
        if (whole := node.targets.get(WHOLE_NODE)) is None:
            continue
        reboot = node.tasks_of(REPAIRS).get(WHOLE_NODE)
        has_begun = reboot is not None and reboot.claimed_by is not None
        caused = _caused(node)
        for key, held in caused.items():
            is_recent = not ctx.passed(held.since + settings.suspect_within)
            if (not has_begun) if held.lifted_by else (is_recent and not node.has_unchecked_fault):
                del whole.quarantines[key]
        if caused.keys() & whole.quarantines.keys():
            continue
        if caused:
            ctx.touch(node.key, WHOLE_NODE, ReturnReason(NAME, "the test is suspect", tuple(ctx.own_cause())))
            _park_or_put_off(ctx, node)
        else:
            routine.put_off(ctx, node)


def _caused(node: Node) -> dict[str, Quarantine]:
    """By a check that it did not pass."""
    held = node.targets[WHOLE_NODE].quarantines if WHOLE_NODE in node.targets else {}
    return {key: quarantine for key, quarantine in held.items() if (quarantine.rule or key) == NAME}


def _park_or_put_off(ctx: Context, node: Node) -> None:
    routine.put_off(ctx, node)
    if node.awaits_full_check:
        Parked.on(node)


def resume(ctx: Context, order: ResumeChecks) -> None:
    if not routine.is_suspect(ctx.state):
        ctx.note("ignored", "this resume_checks found no suspicion of the checks")
    waiting = [key for key, node in ctx.state.nodes.items() if Parked.of(node)]
    history.record_order(ctx, order, "resumed the checks", waiting)
    history.involve_person(ctx, waiting)
    _trust_again(ctx)


def _trust_again(ctx: Context) -> None:
    state = ctx.state
    if (trust := Trust.of(state.meta)) is None:
        return
    for node in state.nodes.values() if trust.is_suspect else ():
        if Parked.take(node):
            ctx.touch(node.key)
    trust.is_suspect, trust.results, trust.nodes, trust.passes = False, [], [], 0
    _make_up(ctx, trust)


def _is_free(state: State, key: str) -> bool:
    """Nothing but jobs would keep a check from starting on it."""
    node = state.nodes.get(key)
    is_faulty = node is not None and any(target.wanted >= CORDON for target in node.targets.values())
    return not (is_faulty or checks_of(state, key) is None or obstacle(state, key))


def _is_idle(state: State, key: str) -> bool:
    node = state.nodes.get(key)
    has_fault = node is not None and node.has_unchecked_fault
    return not has_jobs(state, key, cpu_too=has_fault)


def _try_on(ctx: Context, trust: Trust, count: int, besides: str = "") -> None:
    """They are drawn from the whole fleet, so that neither a few broken nodes nor a few healthy ones decide."""
    state, owed = ctx.state, ctx.state.table(OwedCheck)
    draw = ctx.next_order()

    def turn(key: str) -> tuple[int, str]:
        # A CRC alone would keep similar names together, whatever the draw.
        return crc32(str(crc32(f"{draw} {key}".encode())).encode()), key

    def fits(key: str) -> bool:
        is_due_anyway = (
            key in state.nodes and state.nodes[key].out_since is not None and not Parked.of(state.nodes[key])
        )
        return key != besides and not is_due_anyway and _is_free(state, key) and _is_idle(state, key)

    for key in nsmallest(count, filter(fits, state.inventory.keys() - trust.trying), key=turn):
        trust.trying.append(key)
        if key in state.nodes and Parked.take(state.nodes[key]):
            ctx.touch(key)
        else:
            routine.cordon(ctx, key, owed[key].reason if key in owed else _TRIAL)


def _make_up(ctx: Context, trust: Trust) -> None:
    """Idle nodes go first. It waits for half the places to be free, since each choice looks at all that owe one."""
    state, settings, owed = ctx.state, CHECK_SETTINGS.of(ctx.state), ctx.state.table(OwedCheck)
    most = max(settings.at_a_time, len(state.inventory) // _FLEET_PER_TURN) if settings else 0
    if len(trust.trying) <= most - max(1, most // 2) or settings is None:
        for key in [key for key in owed if checks_of(state, key) is None]:
            state.remove(owed[key])
        free = (key for key in owed.keys() - trust.trying if _is_free(state, key))
        for key in nsmallest(most - len(trust.trying), free, key=lambda key: (not _is_idle(state, key), key)):
            trust.trying.append(key)
            routine.cordon(ctx, key, f"{owed[key].reason}, and its check was put off")
            state.remove(owed[key])
    if settings is None or not owed:
        _next_turn.cancel(state.meta)
    elif not _next_turn.is_set(state.meta):
        _next_turn.set(ctx, state.meta, ctx.now + settings.turn)


@timer("next_checks", str)
def _next_turn(ctx: Context, meta: Meta, _: str) -> None:
    trust, settings = Trust.on(meta), CHECK_SETTINGS.of(ctx.state)
    if settings and trust.is_suspect:
        _next_turn.set(ctx, meta, ctx.now + settings.turn)
        for key in list(trust.trying):
            if (node := ctx.state.nodes.get(key)) and VERIFY not in node.tasks:  # `apply` has not answered
                trust.trying.remove(key)
                _park_or_put_off(ctx, node)
                ctx.touch(key)
        if not ctx.state.policy.shadow:
            _try_on(ctx, trust, settings.at_a_time - len(trust.trying))
    else:
        _make_up(ctx, trust)


def follow_nodes(ctx: Context) -> None:
    """A stage before the standings. It frees the places of nodes whose check is over, or cannot start."""
    state = ctx.state
    if (trust := Trust.of(state.meta)) is None:
        return
    settings, before = CHECK_SETTINGS.of(state), len(trust.trying)
    if trust.is_suspect and settings is None:
        _trust_again(ctx)
    elif trust.is_suspect and settings and not _next_turn.is_set(state.meta):
        _next_turn.set(ctx, state.meta, ctx.now + settings.turn)  # it was suspected before an upgrade
    for key in [key for key in trust.trying if key in ctx.touched]:
        node = state.nodes.get(key)
        is_awaited = node is not None and node.is_unchecked
        if not (is_awaited and _is_free(state, key)) or (trust.is_suspect and not _is_idle(state, key)):
            trust.trying.remove(key)
            if node and trust.is_suspect:
                _park_or_put_off(ctx, node)
    for key in sorted(ctx.touched.difference(trust.trying)) if trust.is_suspect else ():
        if (node := state.nodes.get(key)) and not _caused(node):
            routine.put_off(ctx, node)  # its reboot had begun when the test became suspect
    is_newly_owed = state.table(OwedCheck) and not _next_turn.is_set(state.meta)
    if (len(trust.trying) < before or is_newly_owed) and not trust.is_suspect:
        _make_up(ctx, trust)


def announce(ctx: Context) -> None:
    trust = Trust.of(ctx.state.meta)
    if trust and trust.is_suspect != trust.announced and not ctx.state.policy.shadow:
        trust.announced, problem = trust.is_suspect, suspicion(ctx.state)
        decision = SuspicionDecision(
            **ctx.next_header(),
            action="checks_suspected" if trust.is_suspect else "checks_trusted",
            rule=NAME,
            reason=problem.detail if problem else "checks cause reboots and escalations again",
            causes=ctx.own_cause(),
            nodes=trust.nodes[:MAX_CAUSES],
        )
        ctx.issue(decision)

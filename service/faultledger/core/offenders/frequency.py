"""Quarantines a target on which one code keeps coming back, or a node that keeps having faults of any kind."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from faultledger.core.fleet.fault_rows import Episode, Fault, Quarantine
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.policy import CodeSettings
from faultledger.core.fleet.rows import Memory, first_and_latest
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.quarantines import lifting
from faultledger.core.kernel.sections import ANY_CODE, MAX_CODES, MAX_RULES, CodeOrAny, CodeTable, Section, for_codes
from faultledger.core.kernel.signals import FaultExcused, FaultReleased, FaultsMerged, NodeOverruled, NodesMerged
from faultledger.model import values
from faultledger.model.decisions import DecisionJson
from faultledger.model.fields import LevelName, Micros, Name, whole_number
from faultledger.model.forms import PolicyObject, Size
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_REQUEST
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.times import SECOND, spell_span

NAME = "frequency"
ONE_EVENT = 60 * SECOND  # a node's faults that are this close count as one


class FrequencyRule(PolicyObject, kw_only=True, frozen=True):
    name: Name
    codes: Annotated[tuple[CodeOrAny, ...], Size(MAX_CODES, least=1)] = ()  # only a rule per node may leave it out
    times: Annotated[int, whole_number(1, 1000)]
    within: Micros
    release_after: Micros | None = None
    level: LevelName = MANUALLY_SEPARATE.name
    per: Literal["target", "node"] = "target"

    @property
    def per_node(self) -> bool:
        return self.per == "node"


class FrequencyCounts(Memory, kw_only=True):
    """On a fault, and for the rules that go by node on that node."""

    owner = NAME
    by_rule: dict[str, list[tuple[int, int]]] = {}  # [(time, position)], oldest first
    quiet_since: dict[str, int] = {}  # of a node, by rule: since when it has had no fault that the rule counts


def _behind(written: Any, decision: DecisionJson, codes: set[str]) -> Any:
    return for_codes("codes")(written, decision, codes) or for_codes("codes")(written, decision, codes and {ANY_CODE})


class Frequency(Filter):
    name = NAME
    section = Section(
        NAME,
        Annotated[tuple[FrequencyRule, ...], Size(MAX_RULES)],
        [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": "24h", "release_after": "48h"}],
        _behind,
    )

    def __init__(self, setting: tuple[FrequencyRule, ...], table: CodeTable) -> None:
        self.named: dict[str, list[FrequencyRule]] = {}
        self.for_any_code: list[FrequencyRule] = []
        self.per_node: dict[FrequencyRule, set[str]] = {}  # with their codes
        self.longest = max((rule.within for rule in setting), default=0)
        for index, rule in enumerate(setting):
            if any(rule.name == earlier.name for earlier in setting[:index]):
                raise values.BadValue(f"another rule is named '{rule.name}'", (NAME, index, "name"))
            if not (rule.codes or rule.per_node):
                raise values.BadValue("is required", (NAME, index, "codes"))
            takes_any = ANY_CODE in (rule.codes or (ANY_CODE,))
            keys = table.keys(code for code in rule.codes if code != ANY_CODE)
            if rule.per_node:
                self.per_node[rule] = {*keys, *[ANY_CODE] * takes_any}
                continue
            if takes_any:
                self.for_any_code.append(rule)
            for key in keys:
                self.named.setdefault(key, []).append(rule)

    def in_force(self, code: str) -> Sequence[FrequencyRule]:
        return [*(self.named.get(code) or self.for_any_code), *self.per_node]

    def counting(self, fault: Fault, episode: Episode, settings: CodeSettings) -> Sequence[FrequencyRule]:
        """The rules that count this opening. `*` takes only hardware faults that are bad enough."""
        if settings.monitor or fault.code == NODE_SILENT or episode.incident is not None:
            return ()
        is_bad = False
        for level, _ in () if settings.application else episode.levels:
            is_bad = is_bad or LEVEL[level].severity >= RESTART_REQUEST.severity
        rules = self.named.get(fault.code) or (self.for_any_code if is_bad else ())
        if not self.per_node:
            return rules
        return [
            *rules,
            *(rule for rule, codes in self.per_node.items() if fault.code in codes or (is_bad and ANY_CODE in codes)),
        ]

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        # Under a job, it is the software window that has the fault counted, once the job is cleared of blame.
        if not episode.jobs_to_blame and (counting := self.counting(fault, episode, ctx.code_of(fault))):
            episode.counted = count(ctx, fault, counting, episode.time, episode.position)

    def remembers_for(self, fault: Fault) -> int:
        return self.longest if FrequencyCounts.of(fault) else 0


def counts_of(row: Fault | Node) -> dict[str, list[tuple[int, int]]]:
    counts = FrequencyCounts.of(row)
    return counts.by_rule if counts else {}


def count(ctx: Context, fault: Fault, rules: Sequence[FrequencyRule], time: int, position: int) -> str:
    """Counts one fault under each rule, and says where the counts stand."""
    of_fault, tallies = FrequencyCounts.on(fault).by_rule, []
    for rule in rules:
        node = ctx.state.nodes[fault.node]
        by_rule = FrequencyCounts.on(node).by_rule if rule.per_node else of_fault
        earlier = by_rule.get(rule.name, [])
        is_new = not rule.per_node or all(abs(time - other) > ONE_EVENT for other, _ in earlier)
        # The window ends at the newest `time`, which need not be this one: a backlog is counted as it happened.
        counts = sorted([*earlier, (time, position)] if is_new else earlier)[-rule.times :]
        counts = by_rule[rule.name] = [item for item in counts if counts[-1][0] - item[0] <= rule.within]
        tallies.append(f"{rule.name}: {len(counts)} of {rule.times} within {spell_span(rule.within)}")
        if len(counts) == rule.times and rule.per_node and (time, position) in counts:
            _, target = ctx.target(node.key, WHOLE_NODE, node.name, None)
            _quarantine(ctx, fault, target.quarantines, _key_on_node(rule.name), rule, counts)
        elif len(counts) == rule.times and not rule.per_node:
            del by_rule[rule.name]
            _quarantine(ctx, fault, fault.quarantines, rule.name, rule, counts)
    return "; ".join(tallies)


def _key_on_node(rule: str) -> str:
    return f"{NAME} {rule}"


def _quarantine(
    ctx: Context,
    fault: Fault,
    held: dict[str, Quarantine],
    key: str,
    rule: FrequencyRule,
    counts: list[tuple[int, int]],
) -> None:
    what = f"the node had {rule.times} faults" if rule.per_node else f"{ctx.code_name(fault)} opened {rule.times} times"
    wait = rule.release_after
    until = "an operator releases it" if wait is None else f"{spell_span(wait)} after the last has closed"
    reason, earlier = f"{what} within {spell_span(rule.within)}: quarantined until {until}", held.get(key)
    held[key] = Quarantine(
        order=earlier.order if earlier else ctx.next_order(),
        level=rule.level,
        rule=rule.name if rule.per_node else None,
        reason=reason,
        since=earlier.since if earlier else ctx.now,
        causes=first_and_latest(position for _, position in counts),
        release_after=rule.release_after,
        counts=[] if rule.per_node else counts,
        is_renewal=earlier is not None,
    )
    if rule.per_node:
        FrequencyCounts.on(ctx.state.nodes[fault.node]).quiet_since.pop(rule.name, None)
    ctx.note_fault(fault, "quarantine", f"{rule.name}: {reason}", counts[-1][1])


def time_node_waits(ctx: Context) -> None:
    """A stage. A node's quarantine lifts once the node has been free of such faults for long enough."""
    state = ctx.state
    for key in sorted(ctx.touched):
        node = state.nodes.get(key)
        whole = node.targets.get(WHOLE_NODE) if node else None
        for name, held in list(whole.quarantines.items()) if whole else ():
            if node and whole and held.rule and held.release_after is not None:
                quiet = FrequencyCounts.on(node).quiet_since
                if _has_counted_fault(ctx, node, held.rule):
                    quiet.pop(held.rule, None)
                elif ctx.passed(end := quiet.setdefault(held.rule, ctx.now) + held.release_after):
                    del whole.quarantines[name], quiet[held.rule]
                    reason = f"the node had no fault for over {spell_span(held.release_after)}"
                    ctx.touch(key, WHOLE_NODE, ReturnReason(held.rule, reason, tuple(held.causes)))
                else:
                    quarantines.node_wait.keep(ctx, node, end, held.rule)
                    continue
                quarantines.node_wait.cancel(node, held.rule)


def _has_counted_fault(ctx: Context, node: Node, name: str) -> bool:
    """No fault counts under a rule that has left the policy, so its quarantines run out."""
    frequency = Frequency.of(ctx.state)
    return frequency is not None and any(
        rule.name == name
        for fault in ctx.state.active_on(node.key)
        if (episode := fault.episode) and episode.open and episode.visible
        for rule in frequency.counting(fault, episode, ctx.code_of(fault))
    )


def forget_fault(ctx: Context, released: FaultReleased) -> None:
    FrequencyCounts.take(released.fault)


def excuse_fault(ctx: Context, excused: FaultExcused) -> None:
    fault, since = excused
    node = ctx.state.nodes[fault.node]
    own = {since, fault.episode.position if fault.episode else since}
    for name, held in list(fault.quarantines.items()):
        if held.counts and held.counts[-1][1] >= since:
            FrequencyCounts.on(fault).by_rule[name] = held.counts
            if held.is_renewal:
                held.counts = []
            else:
                del fault.quarantines[name]
                lifting.cancel(fault, name)
    for name, counts in list(counts_of(fault).items()):
        FrequencyCounts.on(fault).by_rule[name] = [each for each in counts if each[1] < since]
    for name, counts in list(counts_of(node).items()):
        FrequencyCounts.on(node).by_rule[name] = [each for each in counts if each[1] not in own]
        of_node = node.targets[WHOLE_NODE].quarantines if WHOLE_NODE in node.targets else {}
        found = of_node.get(_key_on_node(name))
        if found and not found.is_renewal and own & set(found.causes):
            del of_node[_key_on_node(name)]
    if fault.episode:
        fault.episode.counted = None


def forget_node(ctx: Context, overruled: NodeOverruled) -> None:
    node, device, _ = overruled
    if not device:
        FrequencyCounts.take(node)
        quarantines.node_wait.cancel_all(node)


def merge(ctx: Context, merged: FaultsMerged | NodesMerged) -> None:
    kept, other = merged
    for rule, counts in counts_of(other).items():
        FrequencyCounts.on(kept).by_rule[rule] = sorted([*counts_of(kept).get(rule, ()), *counts])
    FrequencyCounts.take(other)

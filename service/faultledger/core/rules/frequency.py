"""Quarantines a target on which one code keeps coming back, or a node that keeps having faults of any kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from faultledger.core.compiled_policy import CodeSettings
from faultledger.core.context import FallReason, RuleContext, first_and_latest
from faultledger.core.quarantines import lifting
from faultledger.core.rows import Episode, Fault, Memory, Node, Quarantine
from faultledger.core.rule import ANY_CODE, MAX_CODES, CodeTable, Rule, Section, exact_code, rule_list
from faultledger.core.timers import timer
from faultledger.model import values
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_REQUEST, parse_level
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.times import SECOND, spell_span

NAME = "frequency"
ONE_EVENT = 60 * SECOND  # a node's faults that are this close count as one


class FrequencyTerms(NamedTuple):
    name: str
    times: int
    within: int
    release_after: int | None
    level: str
    per_node: bool


class Counts(Memory, kw_only=True):
    """On a fault, and for the rules that go by node on that node."""

    owner = NAME
    by_rule: dict[str, list[tuple[int, int]]] = {}  # [(time, position)], oldest first
    quiet_since: dict[str, int] = {}  # of a node, by rule: since when it has had no fault that the rule counts


class Frequency(Rule):
    name = NAME
    section = Section(
        NAME,
        rule_list(
            {
                "name": values.name,
                "codes": values.list_of(
                    lambda code: code if code == ANY_CODE else exact_code(code), MAX_CODES, least=1
                ),
                "times": values.integer(1, 1000),
                "within": values.micros,
                "release_after": values.optional(values.micros),
                "level": parse_level,
                "per": values.one_of("target", "node"),
            },
            "codes",
            "per",
            "release_after",
            "level",
        ),
        [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": "24h", "release_after": "48h"}],
    )

    def __init__(self, setting: tuple[dict[str, Any], ...], table: CodeTable) -> None:
        self.named: dict[str, list[FrequencyTerms]] = {}
        self.for_any_code: list[FrequencyTerms] = []
        self.per_node: dict[FrequencyTerms, set[str]] = {}  # with their codes
        self.longest = max((item["within"] for item in setting), default=0)
        for index, item in enumerate(setting):
            if any(item["name"] == earlier["name"] for earlier in setting[:index]):
                raise values.BadValue(f"another rule is named '{item['name']}'", (NAME, index, "name"))
            if "codes" not in item and item.get("per") != "node":
                raise values.BadValue("is required", (NAME, index, "codes"))
            item = {"codes": (ANY_CODE,), **item}
            level = item.get("level", MANUALLY_SEPARATE.name)
            terms = FrequencyTerms(
                item["name"], item["times"], item["within"], item.get("release_after"), level, item.get("per") == "node"
            )
            if terms.per_node:
                self.per_node[terms] = {ANY_CODE} & {*item["codes"]} | {
                    *table.keys(c for c in item["codes"] if c != ANY_CODE)
                }
                continue
            if ANY_CODE in item["codes"]:
                self.for_any_code.append(terms)
            for key in table.keys(code for code in item["codes"] if code != ANY_CODE):
                self.named.setdefault(key, []).append(terms)

    def in_force(self, code: str) -> Sequence[FrequencyTerms]:
        return [*(self.named.get(code) or self.for_any_code), *self.per_node]

    def counting(self, fault: Fault, episode: Episode, settings: CodeSettings) -> Sequence[FrequencyTerms]:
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
            *(terms for terms, codes in self.per_node.items() if fault.code in codes or (is_bad and ANY_CODE in codes)),
        ]

    def showed(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        # Under a job, it is the software window that has the fault counted, once the job is cleared of blame.
        if not episode.jobs_to_blame and (counting := self.counting(fault, episode, ctx.code_of(fault))):
            episode.counted = count(ctx, fault, counting, episode.time, episode.position)

    def remembers_for(self, fault: Fault) -> int:
        return self.longest if Counts.of(fault) else 0

    def released(self, fault: Fault) -> None:
        Counts.take(fault)

    def excused(self, ctx: RuleContext, fault: Fault, since: int) -> None:
        node = ctx.state.nodes[fault.node]
        own = {since, fault.episode.position if fault.episode else since}
        for name, held in list(fault.quarantines.items()):
            if held.counts and held.counts[-1][1] >= since:
                Counts.on(fault).by_rule[name] = held.counts
                if held.is_renewal:
                    held.counts = []
                else:
                    del fault.quarantines[name]
                    lifting.cancel(fault, name)
        for name, counts in list(counts_of(fault).items()):
            Counts.on(fault).by_rule[name] = [each for each in counts if each[1] < since]
        for name, counts in list(counts_of(node).items()):
            Counts.on(node).by_rule[name] = [each for each in counts if each[1] not in own]
            of_node = node.targets[WHOLE_NODE].quarantines if WHOLE_NODE in node.targets else {}
            found = of_node.get(_key_on_node(name))
            if found and not found.is_renewal and own & set(found.causes):
                del of_node[_key_on_node(name)]
        if fault.episode:
            fault.episode.counted = None

    def node_released(self, node: Node, device: str) -> None:
        if not device:
            Counts.take(node)
            node_wait.cancel_all(node)

    def node_merged(self, ctx: RuleContext, kept: Node, alias: Node) -> None:
        for rule, counts in counts_of(alias).items():
            Counts.on(kept).by_rule[rule] = sorted([*counts_of(kept).get(rule, ()), *counts])
        Counts.take(alias)

    def merged(self, ctx: RuleContext, kept: Fault, other: Fault) -> None:
        for rule, counts in counts_of(other).items():
            Counts.on(kept).by_rule[rule] = sorted([*counts_of(kept).get(rule, ()), *counts])


def counts_of(row: Fault | Node) -> dict[str, list[tuple[int, int]]]:
    counts = Counts.of(row)
    return counts.by_rule if counts else {}


def count(ctx: RuleContext, fault: Fault, rules: Sequence[FrequencyTerms], time: int, position: int) -> str:
    """Counts one fault under each rule, and says where the counts stand."""
    of_fault, standings = Counts.on(fault).by_rule, []
    for rule in rules:
        node = ctx.state.nodes[fault.node]
        by_rule = Counts.on(node).by_rule if rule.per_node else of_fault
        earlier = by_rule.get(rule.name, [])
        is_new = not rule.per_node or all(abs(time - other) > ONE_EVENT for other, _ in earlier)
        # The window ends at the newest `time`, which need not be this one: a backlog is counted as it happened.
        counts = sorted([*earlier, (time, position)] if is_new else earlier)[-rule.times :]
        counts = by_rule[rule.name] = [item for item in counts if counts[-1][0] - item[0] <= rule.within]
        standings.append(f"{rule.name}: {len(counts)} of {rule.times} within {spell_span(rule.within)}")
        if len(counts) == rule.times and rule.per_node and (time, position) in counts:
            _, target = ctx.target(node.key, WHOLE_NODE, node.name, None)
            _quarantine(ctx, fault, target.quarantines, _key_on_node(rule.name), rule, counts)
        elif len(counts) == rule.times and not rule.per_node:
            del by_rule[rule.name]
            _quarantine(ctx, fault, fault.quarantines, rule.name, rule, counts)
    return "; ".join(standings)


def _key_on_node(rule: str) -> str:
    return f"{NAME} {rule}"


def _quarantine(
    ctx: RuleContext,
    fault: Fault,
    held: dict[str, Quarantine],
    key: str,
    rule: FrequencyTerms,
    counts: list[tuple[int, int]],
) -> None:
    what = f"the node had {rule.times} faults" if rule.per_node else f"{ctx.code_name(fault)} opened {rule.times} times"
    reason, earlier = f"{what} within {spell_span(rule.within)}", held.get(key)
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
        Counts.on(ctx.state.nodes[fault.node]).quiet_since.pop(rule.name, None)
    ctx.note_fault(fault, "quarantine", f"{rule.name}: {reason}", counts[-1][1])


def time_node_waits(ctx: RuleContext) -> None:
    """A stage. A node's quarantine lifts once the node has been free of such faults for long enough."""
    state = ctx.state
    for key in sorted(ctx.touched):
        node = state.nodes.get(key)
        whole = node.targets.get(WHOLE_NODE) if node else None
        for name, held in list(whole.quarantines.items()) if whole else ():
            if node and whole and held.rule and held.release_after is not None:
                quiet = Counts.on(node).quiet_since
                if _has_counted_fault(ctx, node, held.rule):
                    quiet.pop(held.rule, None)
                elif ctx.passed(end := quiet.setdefault(held.rule, ctx.now) + held.release_after):
                    del whole.quarantines[name], quiet[held.rule]
                    reason = f"the node had no fault for over {spell_span(held.release_after)}"
                    ctx.touch(key, WHOLE_NODE, FallReason(held.rule, reason, tuple(held.causes)))
                else:
                    node_wait.keep(ctx, node, end, held.rule)
                    continue
                node_wait.cancel(node, held.rule)


def _has_counted_fault(ctx: RuleContext, node: Node, name: str) -> bool:
    """No fault counts under a rule that has left the policy, so its quarantines run out."""
    frequency = ctx.state.policy.rule(Frequency)
    return frequency is not None and any(
        rule.name == name
        for fault in ctx.state.active_on(node.key)
        if (episode := fault.episode) and episode.open and episode.visible
        for rule in frequency.counting(fault, episode, ctx.code_of(fault))
    )


@timer("lift_node_quarantine", str)
def node_wait(ctx: RuleContext, node: Node, _: str) -> None:
    ctx.touch(node.key)

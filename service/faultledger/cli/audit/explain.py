"""`faultledger explain`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

import msgspec
import typer

from faultledger.cli.audit.sources import open_source
from faultledger.cli.common import ClusterOption, JsonOption, print_json, print_table, say, scheduler_bar, show, target
from faultledger.cli.long_work import time_option
from faultledger.errors import UserError
from faultledger.model.times import iso, parse_time, span, spell_span, to_micros
from faultledger.store.history.results import (
    MAX_EVENTS,
    DecisionExplanation,
    ExplainedFault,
    FirstFault,
    NodeExplanation,
    PolicyInForce,
    StepTried,
    TimelineEvent,
)

_SHOWN_ELSEWHERE = ("position", "at", "type")
_LONGEST_ENTRY = 300


def explain(
    node: Annotated[str | None, typer.Argument(metavar="[NODE]", help="Its name or an alias.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="As it was then. Default: now.")] = None,
    decision: Annotated[
        int | None, typer.Option(metavar="SEQ", min=0, max=2**63 - 1, help="Explain this decision.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=MAX_EVENTS, help="The most events in the timeline.")] = 20,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Show why a node stands as it does, why a report led to nothing, or why a decision was made."""
    if bool(node and node.strip()) == (decision is not None):
        raise UserError("name either a node or a decision: explain NODE, or explain --decision SEQ")
    if at is not None and decision is not None:
        raise UserError("--at goes with a node; a decision has its own time")
    moment = None if at is None else time_option("--at", at)
    with open_source(cluster) as source:
        answer = (
            source.explain_node(node or "", moment, limit) if decision is None else source.explain_decision(decision)
        )
    if as_json:
        print_json(answer)
    elif isinstance(answer, DecisionExplanation):
        _print_why(answer)
    else:
        _print_node(answer)


def _print_node(answer: NodeExplanation) -> None:
    when = f" at {show(answer.at)}" if answer.at else ""
    barred = scheduler_bar(answer.scheduler)
    is_serving = answer.node_action == "release" and not (barred or answer.out_since)
    standing = answer.node_action + (" (in service)" if is_serving else "")
    say(f"{answer.node}{when}: " + (f"retired at {show(answer.retired_at)}" if answer.retired_at else standing))
    if answer.shadow:
        say(f"In shadow mode: no scheduler {'acted' if answer.at else 'acts'} on this.")
    if answer.out_since:
        say(f"Out of service since {show(answer.out_since)}.")
    if barred:
        say(f"It is {barred}")
    elif answer.at and answer.out_since and answer.node_action in ("release", "degrade"):
        say("The scheduler had it down.")
    for each in answer.escalations:
        asked = f"{each.action}, decision {each.decision}"
        say(f"{target(each.node, each.device)} waits for a person ({asked}): {each.reason}")
    _print_part("began", [_first_fault(answer.node, each) for each in answer.began_with])
    _print_part("tried", [_step(answer.node, each) for each in answer.tried])
    present = {each.seq: (each.reason, policy) for each, policy in zip(answer.targets, answer.policies, strict=False)}
    for why in answer.standings:
        say("")
        _print_why(why, *present.get(why.decision["seq"], (None, None)))
    print_table(
        ("device", "code", "level", "opened", "repeats", "hidden by", "counted"),
        ((f.device, f.code, f.level, f.opened_at, _repeats(f), _hiding(f, answer), f.counted) for f in answer.faults),
        title="Open faults",
    )
    print_table(
        ("device", "code", "rule", "since", "until"),
        ((q.device, q.code, q.rule, q.since, q.until) for q in answer.quarantines),
        title="Quarantines",
    )
    print_table(
        ("device", "name", "action", "by", "until", "reason"),
        ((h.device, h.name, h.action, h.actor, h.until, h.reason) for h in answer.holds),
        title="Holds",
    )
    print_table(
        ("device", "code", "rule", "count"),
        ((c.device, c.code, c.rule, f"{c.count} of {c.times} in {spell_span(span(c.within))}") for c in answer.counts),
        title="Frequency windows",
    )
    print_table(
        ("time", "event", "device", "entry", "decision", "what"),
        ((e.time, _kind(e), e.device, e.position, e.seq, _told(e)) for e in reversed(answer.timeline)),
        title="Timeline",
    )
    if answer.more:
        oldest = iso(to_micros(answer.timeline[-1].time))
        say(f"There are earlier events: raise --limit, or go on with --at {oldest}. `evidence` has the whole history.")
    if answer.filling_in:
        say("Orders and answers from before the upgrade may be missing until `faultledger migrate` has ended.")


def _first_fault(node: str, fault: FirstFault) -> str:
    message = f": {fault.message}" if fault.message else ""
    return f"{show(fault.opened_at)}  {fault.code} on {target(node, fault.device)}{message}"


def _step(node: str, step: StepTried) -> str:
    outcome = (step.outcome or "outstanding").replace("_", " ") + (f": {step.message}" if step.message else "")
    return f"{show(step.ordered_at)}  {step.step} of {target(node, step.device)} (decision {step.decision}), {outcome}"


def _repeats(fault: ExplainedFault) -> int | str:
    return fault.repeats if fault.exact else f"at most {fault.repeats:,}"


def _kind(event: TimelineEvent) -> str:
    return "renamed" if event.renamed else event.action or event.kind


def _told(event: TimelineEvent) -> str:
    if event.seconds_out is not None:
        ending = "retired" if event.retired else "drained" if event.drained else "back"
        return f"{event.text} [the node is {ending} after {timedelta(seconds=round(event.seconds_out))}]"
    return event.text + (" [the node is out]" if event.outage else "")


def _hiding(fault: ExplainedFault, answer: NodeExplanation) -> str | None:
    if fault.hidden_by and fault.visible_at and (answer.at is None or fault.visible_at <= answer.at):
        return f"{fault.hidden_by}, until {show(fault.visible_at)}"
    return fault.hidden_by


def _print_why(
    why: DecisionExplanation, present_reason: str | None = None, present_policy: PolicyInForce | None = None
) -> None:
    decision = why.decision
    about = (f"{kind} {decision[kind]}" for kind in ("job", "campaign") if kind in decision)
    subject = next(about, target(decision.get("node"), decision.get("device")))
    words = [f"Decision {decision['seq']}:", decision["action"], subject, f"at {show(parse_time(decision['time']))}"]
    say(" ".join(filter(None, words)) + (", by a timer" if why.by_timer else "") + _in_shadow(decision))
    _print_part("reason", [decision.get("reason")])
    _print_part("now", [None if present_reason == decision.get("reason") else present_reason])
    _print_part("rule", [decision.get("rule")])
    _print_part("level", [decision.get("level")])
    _print_part("wanted", [decision.get("wanted")])
    if policy := present_policy or why.policy:
        author = (f" by {policy.actor}" if policy.actor else "") + (f": {policy.reason}" if policy.reason else "")
        settings = [f"{key}: {_compact(value)}" for key, value in policy.settings.items()]
        _print_part("policy", [f"version {policy.version}, set at {show(policy.at)}{author}", *settings])
    _print_part("entries", [*(f"{position}  (archived)" for position in why.archived), *map(_entry_line, why.entries)])
    _print_part("counts", [f"{fault.position}  {fault.code}: {fault.counted}" for fault in why.faults if fault.counted])
    _print_part("notes", [f"{note.position}  {note.text}" for note in why.notes])


def _in_shadow(decision: dict[str, Any]) -> str:
    return " (shadow: not published live)" if decision.get("shadow") else ""


def _print_part(label: str, lines: Sequence[str | None]) -> None:
    for index, line in enumerate(filter(None, lines)):
        say(f"  {'' if index else label:<9}{line}")


def _entry_line(entry: dict[str, Any]) -> str:
    fields = " ".join(f"{key}={_compact(value)}" for key, value in entry.items() if key not in _SHOWN_ELSEWHERE)
    if len(fields) > _LONGEST_ENTRY:
        fields = fields[:_LONGEST_ENTRY] + "..."
    return f"{entry['position']}  {show(parse_time(entry['at']))}  {entry.get('type', 'report')}  {fields}"


def _compact(value: object) -> str:
    return value if isinstance(value, str) and " " not in value else msgspec.json.encode(value).decode()

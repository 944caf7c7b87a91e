"""`faultledger evidence`."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import msgspec
import typer

from faultledger.cli.audit.sources import open_history
from faultledger.cli.common import ClusterOption, clean, say, show, show_seconds
from faultledger.cli.long_work import output_file, since_option
from faultledger.errors import UserError
from faultledger.store.history.results import TimelineEvent
from faultledger.store.history.review_types import Deed, Evidence, ExplainedOutage, Part, PastFault, PastRepair

_STEPS = {"verify": "check", "power_cycle": "power cycle", "escalate": "call for a person", "overdue": "overdue"}
_COUNTER = "counter."  # the start of such a label's name
_RESULTS = {True: "ok", False: "FAILED", None: "could not run"}


def evidence(
    node: Annotated[str, typer.Argument(help="Its name or an alias. It may have been retired.")],
    file: Annotated[
        str | None, typer.Argument(help="Default: NODE-evidence.txt, or .json. - is standard output.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="A time, or a duration such as 90d. Default: the start.")] = None,
    cluster: ClusterOption = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")] = False,
) -> None:
    """Write a node's serials, driver, faults, error counters, repairs and checks to one file, for an RMA."""
    if not node.strip():
        raise UserError("name a node")
    start = None if since is None else since_option("--since", since)
    with open_history(cluster) as source:
        found = source.evidence(node, start)
    file = file or re.sub(r"^[.-]|[^\w.-]", "_", found.node[:60]) + f"-evidence.{'json' if as_json else 'txt'}"
    with output_file(file) as output:
        if as_json:
            output.write(msgspec.json.format(msgspec.json.encode(found)) + b"\n")
        else:
            output.writelines(f"{clean(line)}\n".encode() for line in _lines(found))
    if file != "-":
        serials = len({part.serial for part in found.parts} - {None})
        say(f"Wrote {file}. Serials: {serials:,}; faults: {len(found.faults):,}; outages: {len(found.outages):,}.")


def _lines(found: Evidence) -> Iterator[str]:
    yield f"Node: {found.node}" + (f" (also {', '.join(found.aliases)})" if found.aliases else "")
    yield f"Cluster: {found.cluster}"
    yield f"Period: {show(found.since) or 'the start of the log'} to {show(found.until)}. All times are UTC."
    if found.archived_until:
        yield (
            f"The log is archived up to {show(found.archived_until)}. Earlier faults' messages are only in the "
            "archive's files. So are the results, orders and parts that release 0.2.0 or 0.1.0 archived."
        )
    sections = {
        "Parts": [_part(part) for part in found.parts],
        "Driver": [[f"{show(driver.since)}  {driver.version}"] for driver in found.drivers],
        "Faults": [_fault(fault) for fault in found.faults],
        "Repairs and checks that were ordered": [_repair(repair) for repair in found.repairs],
        "Results of repairs and checks, ordered or not": [_deed(deed) for deed in found.results],
        "Outages": [_outage(outage) for outage in found.outages],
        "Operators' orders": [_deed(deed) for deed in found.orders],
        "Other events": [_event(event) for event in found.events],
    }
    for title, items in sections.items():
        yield from ("", title, "-" * len(title))
        for heading, *details in items or [["None on record."]]:
            yield heading
            yield from (f"    {line}" for detail in details for line in detail.splitlines())


def _where(device: str | None) -> str:
    return "node" if device is None else f"device {device}"


def _ending(how: str | None, at: datetime | None, otherwise: str) -> str:
    return f"{how} at {show(at)}" if at else otherwise


def _part(part: Part) -> list[str]:
    listed = f"listed since {show(part.since)}, {_ending(part.left_by, part.until, 'still fitted')}"
    return [f"device {part.device}  serial {part.serial or 'unknown'}  {listed}", ", ".join(part.aliases)]


def _fault(fault: PastFault) -> list[str]:
    facts = {
        "serial": fault.serial,
        "driver": fault.driver,
        "reported time": fault.time,
        "repeats": fault.repeats,
        "hidden by": fault.hidden_by,
    }
    ending = _ending(f"closed by {fault.closed_by}", fault.closed_at, "still open")
    labels = [f"{name}={value}" for name, value in (fault.labels or {}).items()]
    counters = sorted(label.removeprefix(_COUNTER) for label in labels if label.startswith(_COUNTER))
    return [
        f"{show(fault.opened_at)}  {_where(fault.device)}  {fault.code}  {fault.level}  {ending}",
        ", ".join(f"{name} {show(value)}" for name, value in facts.items() if value),
        fault.message or "",
        ", ".join(label for label in labels if not label.startswith(_COUNTER)),
        f"error counters: {', '.join(counters)}" if counters else "",
        *(
            f"{show(each.at)} {each.text}" + (f": {each.message}" if each.message else "")
            for each in fault.level_changes
        ),
    ]


def _repair(repair: PastRepair) -> list[str]:
    step, ending = _STEPS.get(repair.step, repair.step), _ending(repair.outcome, repair.ended_at, "outstanding")
    return [
        f"{show(repair.ordered_at)}  {_where(repair.device)}  {step}  {ending}",
        repair.reason,
        repair.message or "",
        _figures(repair.figures),
    ]


def _outage(outage: ExplainedOutage) -> list[str]:
    length = f" after {show_seconds((outage.ended_at - outage.started_at).total_seconds())}" if outage.ended_at else ""
    return [
        f"{show(outage.started_at)}  {_ending(outage.ending, outage.ended_at, 'still out')}{length}",
        f"causes: {', '.join(outage.causes)}" if outage.causes else "",
        f"at first: {outage.reason}",
        *(f"now: {reason}" for reason in outage.present),
    ]


def _deed(deed: Deed) -> list[str]:
    result = f"  {_RESULTS[deed.ok]}" if deed.type in ("repair", "check") else ""
    return [
        f"{show(deed.at)}  {_where(deed.device)}  {deed.type}{result}" + f"  by {deed.by}" * bool(deed.by),
        deed.text or "",
        _figures(deed.figures),
    ]


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.15g}" for name, value in sorted(figures.items()))


def _event(event: TimelineEvent) -> list[str]:
    about = [show(event.time), _where(event.device), event.kind, event.code, event.job and f"job {event.job}"]
    return ["  ".join(filter(None, about)), event.text]

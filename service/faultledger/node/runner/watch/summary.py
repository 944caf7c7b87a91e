"""What the watch knows of a hang or a slow node, cut to the size that the service takes."""

from collections.abc import Mapping
from statistics import median

from faultledger.formats.fields.hostlist import compress
from faultledger.model import entries
from faultledger.model.entries import JobDiagnosis, NodeStepTime, RankStack, RankWait
from faultledger.model.fields import MAX_BRIEF_BYTES
from faultledger.node.diagnosis.evidence import StackFrame, name_ranks
from faultledger.node.runner.watch.stalls import Finding


def summarize(finding: Finding | None, times: list[NodeStepTime]) -> JobDiagnosis | None:
    if finding is None and not times:
        return None
    hosts = finding.hosts if finding else {}
    waiting, stacks = (finding.diagnosis.waiting, finding.diagnosis.stacks) if finding else ([], [])
    named = set(finding.diagnosis.ranks if finding else ())
    return JobDiagnosis(
        waits=tuple(
            RankWait(
                who=_who(each.ranks, hosts),
                waits_for=_who(each.waits_for, hosts) if each.waits_for else None,
                operation=_brief(each.operation + ("" if each.number is None else f" {each.number}")),
                group=_brief(each.description or each.group or "") or None,
            )
            for each in waiting[: entries.MAX_WAITS]
        ),
        stacks=tuple(
            RankStack(who=_who(each.ranks, hosts), named=not named.isdisjoint(each.ranks), frames=_frames(each.frames))
            for each in stacks[: entries.MAX_STACKS]
        ),
        step_times=tuple(sorted(times, key=lambda each: -each.ratio)[: entries.MAX_STEP_TIMES]),
        usual_seconds=median(each.seconds for each in times) if times else None,
        more_waits=max(len(waiting) - entries.MAX_WAITS, 0),
        more_stacks=max(len(stacks) - entries.MAX_STACKS, 0),
        more_step_times=max(len(times) - entries.MAX_STEP_TIMES, 0),
    )


def _who(ranks: list[int], hosts: Mapping[int, str]) -> str:
    nodes = compress(hosts[rank] for rank in ranks if rank in hosts)
    return _brief(name_ranks(ranks) + (f" on {nodes}" if nodes else ""))


def _frames(stack: tuple[StackFrame, ...]) -> tuple[str, ...]:
    """A deep stack loses its middle: its two ends say where it stands, and in which part of the script."""
    lines, half = [_brief(str(frame)) for frame in stack], entries.MAX_FRAMES // 2
    if len(lines) > entries.MAX_FRAMES:
        lines[half : 1 - half] = [f"… {len(lines) - 2 * half + 1} more"]
    return tuple(lines)


def _brief(text: str) -> str:
    """A path may hold any bytes, and the service would refuse the whole entry for one that is no text."""
    data = text.replace("\0", "").encode(errors="replace")
    if len(data) <= MAX_BRIEF_BYTES:
        return data.decode()
    half = MAX_BRIEF_BYTES // 2 - 2
    return f"{data[:half].decode(errors='ignore')}…{data[-half:].decode(errors='ignore')}"

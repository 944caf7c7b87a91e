"""Reads `scontrol show nodes`: whose a drain is, why a node is down, and how far a reboot has come.

Slurm keeps all of that in one text, the reason. It appends words of its own to ours, and sometimes puts them in
its place. Ours reads `faultledger: TEXT [CLUSTER]`, with ` #DECISION` after the text once we have asked for a reboot.
"""

import re

from msgspec import Struct

from faultledger.consumers.scheduler import Reboot, SchedulerError, SchedulerNode

NOT_RESPONDING, UNEXPECTED_BOOT = "Not responding", "Node unexpectedly rebooted"

_NAME = re.compile(r"^NodeName=(\S+)", re.MULTILINE)
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_NEXT_STATE = re.compile(r"^ +NextState=(\S+)", re.MULTILINE)
_BOOT = re.compile(r"^ +BootTime=(\d+) ", re.MULTILINE)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[[^\[\]]*@([^\[\]]*)\])? *$", re.MULTILINE)
_OWN_WORDS = r"(?i:not responding|reboot (?:asap|issued|requested|complete|timed out)|node unexpectedly rebooted)"
_APPENDED = re.compile(rf"(.*?)((?:(?:^| ?: ){_OWN_WORDS})*)")
_OURS = re.compile(r"(faultledger: [^\[\]#]*?)(?: #(\d+))? (\[[^\[\]]*\])")
# What Slurm says of a node that registers with less than slurm.conf gives it.
_INVALID = re.compile(
    r"gres/\S+ (?:count (?:reported lower|too low|changed)|type (?:changed|\(\S+\) reported))"
    r"|Low (?:RealMemory|CPUs|TmpDisk|socket\*core)|Could not unpack gres data|CoreSpec differ"
)
_STUCK_TASK = "Kill task failed"  # slurmstepd writes it as a person would, over any reason
_BUSY = frozenset({"ALLOCATED", "MIXED", "COMPLETING"})


class SlurmNode(Struct, frozen=True, kw_only=True):
    seen: SchedulerNode
    flags: frozenset[str]
    booted: int | None
    reason: str
    words: tuple[str, ...]  # Slurm's own part of the reason, which outlasts a change of ours
    undrains_after_reboot: bool

    @property
    def busy(self) -> bool:
        return bool(self.flags & _BUSY)


def parse(listing: str, signature: str) -> dict[str, SlurmNode]:
    """Times must be in Unix seconds."""
    pieces = _NAME.split(listing)
    return {name: _node(name, text, signature) for name, text in zip(pieces[1::2], pieces[2::2], strict=True)}


def with_decision(label: str, decision: int | None) -> str:
    text, _, signature = label.rpartition(" [")
    return f"{text} #{decision} [{signature}" if decision else label


def _node(name: str, text: str, signature: str) -> SlurmNode:
    state, found_reason, boot, next_state = (pattern.search(text) for pattern in (_STATE, _REASON, _BOOT, _NEXT_STATE))
    if state is None:
        raise SchedulerError(f"scontrol showed no State for node {name}")
    flags = frozenset(re.findall("[A-Z_]+", state[1]))
    reason = found_reason[1] if found_reason else ""
    reason_at = int(found_reason[2]) if found_reason and (found_reason[2] or "").isdecimal() else 0
    booted = int(boot[1]) if boot else None
    split = _APPENDED.fullmatch(reason)
    assert split
    head, words = split[1], re.findall(_OWN_WORDS, split[2])
    ours = found if (found := _OURS.fullmatch(head)) and found[3] == signature else None
    reboot = _reboot(flags, words, int(ours[2]) if ours and ours[2] else None)
    is_rebooting = reboot is not None and reboot.is_under_way
    drained = any(flag.startswith("DRAIN") for flag in flags)
    stays_down = "DOWN" in flags and "REBOOT_ISSUED" not in flags

    # From 23.02 an invalid registration takes the place of any reason. In 22.05 a second reboot does.
    is_invalid = bool(_INVALID.match(head))
    has_stuck_task = drained and head.startswith(_STUCK_TASK)
    is_relabelled = drained and (is_invalid or has_stuck_task or (not head and words[:1] == ["reboot issued"]))
    if drained:
        is_slurms = is_relabelled or (is_rebooting and not head and words[:1] == ["Reboot ASAP"])
    else:  # a reason alone, as `scontrol reboot` leaves one, keeps no job away
        is_slurms = "FAIL" not in flags and (not stays_down or not head or is_invalid)
    is_theirs = not (ours or is_slurms)
    if stays_down and not is_theirs and not (reboot and reboot.stage == "timed out"):
        words = _why_down(words, rebooted=booted is not None and booted > reason_at > 0)
    undrains = "REBOOT_REQUESTED" in flags and next_state is not None and next_state[1] != "DOWN"
    seen = SchedulerNode(
        name=name,
        ours=f"{ours[1]} {signature}" if ours and drained else None,
        theirs=f"{state[1]} with another's reason ({reason or 'none given'})" if is_theirs else None,
        stale=bool(ours) and (undrains or (stays_down and not drained)),
        drained=is_theirs,
        drained_at=reason_at if is_theirs and reason_at else None,
        down=bool(flags & {"DOWN", "INVALID_REG"}),
        state=state[1] + (f" ({reason})" if reason and not ours else ""),
        reboot=reboot,
        down_since_boot=booted if stays_down and not flags & {"NOT_RESPONDING", "INVALID_REG"} else None,
        relabelled_at=reason_at if is_relabelled else None,
        has_stuck_task=has_stuck_task,
    )
    return SlurmNode(
        seen=seen, flags=flags, booted=booted, reason=reason, words=tuple(words), undrains_after_reboot=undrains
    )


def _reboot(flags: frozenset[str], words: list[str], decision: int | None) -> Reboot | None:
    if "REBOOT_ISSUED" in flags:
        return Reboot("issued", decision)
    if "REBOOT_REQUESTED" in flags:
        return Reboot("requested", decision)
    if "reboot timed out" in words:
        return Reboot("timed out", decision)
    return Reboot("done", decision) if "reboot issued" in words else None


def _why_down(words: list[str], *, rebooted: bool) -> list[str]:
    """Slurm does not always say so of a node that has a reason already."""
    if UNEXPECTED_BOOT in words or "reboot complete" in words:
        return words
    kept = [word for word in words if word != NOT_RESPONDING]
    return [*kept, UNEXPECTED_BOOT if rebooted else NOT_RESPONDING]

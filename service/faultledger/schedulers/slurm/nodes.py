"""Reads `scontrol show nodes`: whose a drain is, why a node is down, and how far a reboot has come.

Slurm keeps all of that in one text, the reason. It appends notes of its own to ours, and sometimes puts them in
its place. Ours reads `faultledger: TEXT [CLUSTER]`, with ` #DECISION` after the text once we have asked for a reboot.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from faultledger.schedulers.scheduler import Reboot, SchedulerError, SchedulerNode

NOT_RESPONDING, UNEXPECTED_BOOT = "Not responding", "Node unexpectedly rebooted"
ACCELERATORS = ("gpu", "npu")

_NAME = re.compile(r"^NodeName=(\S+)", re.MULTILINE)
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_NEXT_STATE = re.compile(r"^ +NextState=(\S+)", re.MULTILINE)
_BOOT = re.compile(r"^ +BootTime=(\d+) ", re.MULTILINE)
_STARTED = re.compile(r"^ +BootTime=\S+ SlurmdStartTime=(\d+)", re.MULTILINE)
_GRES, _GRES_USED = (re.compile(rf"^ +{field}=(\S*)", re.MULTILINE) for field in ("Gres", "GresUsed"))
_GRES_DETAIL = re.compile(r"\([^()]*\)")  # as in gpu:h100:8(S:0,1)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[[^\[\]]*@([^\[\]]*)\])? *$", re.MULTILINE)
_OWN_NOTES = (
    r"(?i:not responding|reboot (?:asap|issued|requested|complete|timed out)|node unexpectedly rebooted"
    r"|ResumeTimeout reached)"
)
_APPENDED = re.compile(rf"(.*?)((?:(?:^| ?: ){_OWN_NOTES})*)")
_OURS = re.compile(r"(faultledger: [^\[\]#]*?)(?: #(\d+))? (\[[^\[\]]*\])")
# What Slurm says of a node that registers with less than slurm.conf gives it.
_INVALID = re.compile(
    r"gres/\S+ (?:count (?:reported lower|too low|changed)|type (?:changed|\(\S+\) reported)"
    r"|GRES (?:autodetected core|core specification))"
    r"|Low (?:RealMemory|CPUs|TmpDisk|socket\*core)|Could not unpack gres data|CoreSpec differ"
    r"|Reported active features \(|RestrictedCoresPerGPU[=:]"
)
# A node's daemons write these as a person would, over any reason.
_NEEDS_REPAIR = ("Kill task failed", "SlurmdSpoolDir is full")
_ASLEEP = frozenset({"POWERING_DOWN", "POWERED_DOWN", "POWERING_UP", "FUTURE"})
_SHARES = ("mps", "shard")
_LONGEST_BOOT = 1800  # seconds from the kernel's start to slurmd's
_BUSY = frozenset({"ALLOCATED", "MIXED", "COMPLETING"})


class SlurmNode(Struct, frozen=True, kw_only=True):
    seen: SchedulerNode
    flags: frozenset[str]
    booted: int | None
    reason: str
    notes: tuple[str, ...]  # Slurm's own part of the reason, which outlasts a change of ours
    undrains_after_reboot: bool
    accelerators_idle: bool  # it has some, and Slurm counts none as allocated

    @property
    def busy(self) -> bool:
        """A job that waits for the node to wake has yet to start, and a drain sends it elsewhere."""
        return bool(self.flags & _BUSY) and not self.flags & _ASLEEP


def parse(listing: str, signature: str) -> dict[str, SlurmNode]:
    """Times must be in Unix seconds."""
    pieces = _NAME.split(listing)
    return {name: _node(name, text, signature) for name, text in zip(pieces[1::2], pieces[2::2], strict=True)}


def with_decision(label: str, decision: int | None) -> str:
    text, _, signature = label.rpartition(" [")
    return f"{text} #{decision} [{signature}" if decision else label


def gres(text: str) -> Iterator[tuple[str, str, int]]:
    """Each one's name, model and count, from `NAME[:MODEL][:no_consume][:COUNT],…`."""
    for item in _GRES_DETAIL.sub("", text).split(","):
        name, *rest = item.split(":")
        count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
        yield name, ":".join(rest), count


def offers_accelerators(text: str) -> bool:
    """Whether a job on this node has to ask for its accelerators, so that Slurm counts them."""
    found = _GRES.search(text)
    models = [model for name, model, count in gres(found[1] if found else "") if name in ACCELERATORS and count]
    return bool(models) and not any("no_consume" in model for model in models)


def _accelerators_idle(text: str) -> bool:
    used = _GRES_USED.search(text)
    counts = [count for name, _, count in gres(used[1] if used else "") if name in (*ACCELERATORS, *_SHARES)]
    return bool(counts) and not any(counts) and offers_accelerators(text)


def _node(name: str, text: str, signature: str) -> SlurmNode:
    state, found_reason, next_state = (pattern.search(text) for pattern in (_STATE, _REASON, _NEXT_STATE))
    if state is None:
        raise SchedulerError(f"scontrol showed no State for node {name}")
    flags = frozenset(re.findall("[A-Z_]+", state[1]))
    reason = found_reason[1] if found_reason else ""
    reason_at = int(found_reason[2]) if found_reason and (found_reason[2] or "").isdecimal() else 0
    booted, started = (int(time[1]) if (time := pattern.search(text)) else None for pattern in (_BOOT, _STARTED))
    split = _APPENDED.fullmatch(reason)
    assert split
    head, notes = split[1], re.findall(_OWN_NOTES, split[2])
    ours = found if (found := _OURS.fullmatch(head)) and found[3] == signature else None
    reboot = _reboot(flags, notes, int(ours[2]) if ours and ours[2] else None)
    is_rebooting = reboot is not None and reboot.is_under_way
    has_timed_out = reboot is not None and reboot.stage == "timed out"
    drained = any(flag.startswith("DRAIN") for flag in flags)
    stays_down = "DOWN" in flags and "REBOOT_ISSUED" not in flags
    is_to_stay_down = is_rebooting and next_state is not None and next_state[1].startswith("DOWN")
    is_to_return = is_rebooting and next_state is not None and not is_to_stay_down
    was_left_down = stays_down and "reboot complete" in notes  # as a person asked, with nextstate=DOWN

    # From 23.02 an invalid registration takes the place of any reason. In 22.05 a second reboot does, and a wake
    # wipes it out.
    is_invalid = bool(_INVALID.match(head))
    needs_repair = drained and head.startswith(_NEEDS_REPAIR)
    is_relabelled = drained and (is_invalid or needs_repair or (not head and notes[:1] in ([], ["reboot issued"])))
    if drained:
        is_asap = (is_rebooting and not head and notes[:1] == ["Reboot ASAP"]) or head == "POWER_DOWN_ASAP"
        is_slurms = is_relabelled or is_asap or is_to_return
    else:  # a reason alone, as `scontrol reboot` leaves one, keeps no job away
        is_unexplained = not stays_down or not head or has_timed_out
        is_slurms = "FAIL" not in flags and not was_left_down and (is_unexplained or is_invalid)
    is_theirs = not (ours or is_slurms)
    # Such a reason may be the reboot's or an older one. It is left alone either way, but holds nothing up.
    is_for_reboot = not ours and (is_to_return or is_to_stay_down or (has_timed_out and not was_left_down))
    if stays_down and not is_theirs:
        # Times are whole seconds. In a tie, a node that was not yet down when we wrote has since registered.
        since = reason_at - (NOT_RESPONDING not in notes)
        rebooted = booted is not None and booted > reason_at > 0
        rebooted |= bool(ours or has_timed_out) and _has_slurmd_followed(booted, started, since)
        notes = _why_down(notes, rebooted=rebooted)
    answers = not flags & {"NOT_RESPONDING", "INVALID_REG"}
    undrains = "REBOOT_REQUESTED" in flags and is_to_return
    is_down = bool(flags & {"DOWN", "INVALID_REG"})
    seen = SchedulerNode(
        name=name,
        ours=f"{ours[1]} {signature}" if ours and drained else None,
        theirs=f"{state[1]} with another's reason ({reason or 'none given'})" if is_theirs else None,
        stale=bool(ours) and (undrains or (stays_down and not drained)),
        drained=is_theirs and not is_for_reboot,
        drained_at=reason_at if is_theirs and reason_at else None,
        down=is_down,
        still_runs_jobs=is_down and "DOWN" not in flags and bool(flags & _BUSY),
        off=bool(flags & _ASLEEP) and not is_down,
        state=state[1] + (f" ({reason})" if reason and not ours else ""),
        reboot=reboot,
        drained_for_reboot=(is_for_reboot or has_timed_out) and (drained or stays_down),
        to_stay_down=is_to_stay_down,
        timed_out_with_reason=has_timed_out and bool(head) and not (ours or is_theirs),
        down_for_boot=stays_down and UNEXPECTED_BOOT in notes and not (is_theirs or is_invalid or needs_repair),
        down_since_boot=booted if stays_down and answers and not was_left_down else None,
        relabelled_at=(reason_at or booted or 0) if is_relabelled else None,
        has_no_reason=drained and not reason,
        needs_repair=needs_repair,
    )
    return SlurmNode(
        seen=seen,
        flags=flags,
        booted=booted,
        reason=reason,
        notes=tuple(notes),
        undrains_after_reboot=undrains,
        accelerators_idle=bool(flags & _BUSY) and _accelerators_idle(text),
    )


def _has_slurmd_followed(booted: int | None, started: int | None, since: int) -> bool:
    """An agent can report a boot, and have the node drained for it, before that boot's slurmd has started."""
    return booted is not None and started is not None and 0 < since < started < booted + _LONGEST_BOOT


def _reboot(flags: frozenset[str], notes: list[str], decision: int | None) -> Reboot | None:
    if "REBOOT_ISSUED" in flags:
        return Reboot("issued", decision)
    if "REBOOT_REQUESTED" in flags:
        return Reboot("requested", decision)
    if "reboot timed out" in notes:
        return Reboot("timed out", decision)
    return Reboot("done", decision) if "reboot issued" in notes else None


def _why_down(notes: list[str], *, rebooted: bool) -> list[str]:
    """Slurm does not always say so of a node that has a reason already."""
    if UNEXPECTED_BOOT in notes or "reboot complete" in notes:
        return notes
    if {"ResumeTimeout reached", "reboot timed out"} & {*notes} and not rebooted:
        return notes
    kept = [note for note in notes if note != NOT_RESPONDING]
    return [*kept, UNEXPECTED_BOOT if rebooted else NOT_RESPONDING]

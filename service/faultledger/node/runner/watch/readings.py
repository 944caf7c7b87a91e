"""Turns what a rank's hook sends into evidence of a hang, and into its own time in each step."""

import re
import zlib
from bisect import bisect_left
from collections import Counter
from functools import reduce
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from faultledger.node.diagnosis.dumps import convert_dump, merge_dumps
from faultledger.node.diagnosis.evidence import RankEvidence, RecorderDump, StackFrame
from faultledger.node.runner.watch.messages import RankSample, RankSnapshot, SampledEntry, StepTime

ARRIVALS = 3  # a step may begin with a broadcast of buffers and a reduction of the last loss, before any real work
_TIMES_A_SECOND = 5000  # from all of a job's ranks: what the leader can judge
_KEPT = 4  # of each group's finished and unfinished operations, on the way to the leader
_INNERMOST = 3  # frames of a stack, on the way to the leader
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


def recorder_dump(snapshot: RankSnapshot) -> RecorderDump:
    dumps = []
    for recorder in snapshot.recorders:
        raw = msgspec.json.decode(recorder)
        raw["entries"] = [entry for entry in raw.get("entries", ()) if entry["time_created_ns"] >= snapshot.since_ns]
        dumps.append(replace(convert_dump(raw), members={}))  # the hook's are right for gloo too
    return reduce(merge_dumps, dumps)


def condensed(evidence: RankEvidence) -> RankEvidence:
    """Each group's newest finished operations, its oldest unfinished ones and its last say who waits for whom."""
    evidence = replace(evidence, stack=_telling_frames(evidence.stack), members={})
    if evidence.dump is None:
        return evidence
    operations = evidence.dump.operations
    kinds = [(each.backend, each.group, each.finished) for each in operations]
    left, seen, kept = Counter(kinds), Counter[tuple[str, str, bool]](), []
    for kind, operation in zip(kinds, operations, strict=True):
        seen[kind] += 1
        left[kind] -= 1
        if left[kind] < _KEPT if operation.finished else seen[kind] <= _KEPT or not left[kind]:
            kept.append(operation)
    return replace(evidence, dump=replace(evidence.dump, operations=kept))


def _telling_frames(stack: tuple[StackFrame, ...]) -> tuple[StackFrame, ...]:
    """The ends, the calls of torch.distributed, and the script's own innermost line."""
    own = next((frame for frame in stack if "/lib/python" not in frame.file and "-packages/" not in frame.file), None)
    return tuple(
        frame
        for depth, frame in enumerate(stack)
        if depth < _INNERMOST or frame is own or frame is stack[-1] or frame.file.endswith("distributed_c10d.py")
    )


def main_stack(text: str) -> tuple[StackFrame, ...]:
    """From the output of `faulthandler`, which lists the main thread last."""
    frames: list[StackFrame] = []
    for line in text.splitlines():
        if found := _FRAME.match(line):
            frames.append(StackFrame(found[1], int(found[2]), found[3]))
        elif line.endswith("(most recent call first):"):
            frames = []
    return tuple(frames)


def step_times(sample: RankSample, rank: int, local_rank: int, size: int, has_transfers: bool) -> list[StepTime]:
    """Ranks leave the gradients' reduction together, so the time from there to a collective is their own."""
    recorded = [recorder.entries for recorder in sample.recorders if recorder.entries]
    entries = sorted((entry for each in recorded for entry in each), key=lambda entry: entry.time_created_ns)
    times = [entry.time_created_ns for entry in entries]
    # The stages of a pipeline arrive one after another, so only the members of a smaller group are alike.
    is_pipeline = has_transfers or any(map(_shows_transfers, entries))
    complete_from = min((each[0].time_created_ns for each in recorded), default=0)
    found = []
    for (step, start), (_, end) in pairwise(sample.starts):
        seconds = (end - start) / 1e9
        if start < complete_from or seconds <= 0 or step % 2 ** int(size / seconds / _TIMES_A_SECOND).bit_length():
            continue
        own = entries[bisect_left(times, start) : bisect_left(times, end)]
        if is_pipeline:
            own = [entry for entry in own if not entry.is_p2p and entry.process_group[1] != "default_pg"]
        if own := own[:ARRIVALS]:
            work = sample.parameters, [(each.profiling_name, is_pipeline and each.process_group[0]) for each in own]
            arrivals = [round((entry.time_created_ns - start) / 1e9, 5) for entry in own]
            found.append(StepTime(rank, local_rank, step, seconds, zlib.crc32(repr(work).encode()), arrivals))
    return found


def _shows_transfers(entry: SampledEntry) -> bool:
    """gloo records no send or receive, but they use up operations' numbers."""
    return entry.is_p2p or (entry.profiling_name.startswith("gloo") and entry.op_id > entry.collective_seq_id)

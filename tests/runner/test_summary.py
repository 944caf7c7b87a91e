"""What the runner tells the service of a hang always fits in an entry."""

import msgspec

from faultledger.formats.parsing import parse_entry
from faultledger.model.entries import NodeStepTime, encode_entry
from faultledger.node.diagnosis.evidence import Diagnosis, StackFrame, StackGroup, Waiting
from faultledger.node.runner.blame import Notice
from faultledger.node.runner.watch.stalls import Finding
from faultledger.node.runner.watch.summary import summarize


def test_the_diagnosis_of_a_large_job_with_awkward_paths_is_cut_to_size_and_taken():
    hosts = {rank: f"node-{rank // 8:x}-é" for rank in range(16_384)}
    frames = tuple(StackFrame("/数据\udcff\0" * 200, line, f"call_{line}") for line in range(100))
    groups = [list(range(first, 16_384, 100)) for first in range(100)]
    waiting = [Waiting(ranks, [7], "3", "tp" * 999, "all_reduce", 9) for ranks in groups]
    found = Diagnosis("stuck", [0], "", waiting=waiting, stacks=[StackGroup(ranks, frames) for ranks in groups])
    times = [
        NodeStepTime(node=f"n{number}", seconds=1 + number / 1e4, ratio=1 + number / 1e4) for number in range(2048)
    ]

    notice = Notice("stuck", "hang", diagnosis=summarize(Finding(found, (), None, hosts=hosts), times))
    entry = parse_entry(msgspec.json.decode(msgspec.json.encode({"job": "j", **notice.entry()})))

    told = entry.diagnosis
    assert (told.more_waits, told.more_stacks, told.more_step_times) == (84, 94, 1792)
    assert told.step_times[0].node == "n2047" and round(told.usual_seconds, 2) == 1.1
    first, second = told.stacks[:2]
    assert (first.named, second.named, len(first.frames), first.frames[12]) == (True, False, 24, "… 77 more")
    assert first.frames[0].startswith("call_0 (") and first.frames[-1].endswith(":99)")
    assert len(encode_entry(entry)) < 80_000

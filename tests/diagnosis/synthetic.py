"""Synthetic dumps, with the fields that PyTorch's FlightRecorderDetail.hpp writes."""

import json
import pickle

from faultledger.node.diagnosis.dumps import parse_dump
from faultledger.node.diagnosis.evidence import RankEvidence
from faultledger.node.diagnosis.hangs import diagnose

START_NS = 1_758_581_237_000_000_000


def entry(group, number, name="all_reduce", *, done=False, backend="nccl", size=1024, p2p=0, at=0, **fields):
    return {
        "pg_id": int(group),
        "process_group": (str(group), "undefined" if int(group) else "default_pg"),
        "thread_name": "python3",
        "thread_id": "23456244340032",
        "collective_seq_id": number,
        "p2p_seq_id": p2p,
        "op_id": number + p2p,
        "profiling_name": f"{backend}:{name}",
        "time_created_ns": START_NS + at * 10**9,
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "output_sizes": [[size]],
        "output_dtypes": ["Float"],
        "state": "completed" if done and backend != "gloo" else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": START_NS if done and backend != "gloo" else None,
        "retired": done,
        "timeout_ms": 600_000,
        "is_p2p": p2p > 0,
    } | fields


def dump(entries, groups=None, status=None, *, only_active=False):
    """`groups` has each group's members, or their text, and `status` its last queued and last completed number."""
    numbered = [{"record_id": number} | each for number, each in enumerate(entries)]
    return {
        "version": "2.10",
        "pg_config": {
            str(name): {"name": str(name), "desc": "", "ranks": ranks if isinstance(ranks, str) else str(list(ranks))}
            for name, ranks in (groups or {}).items()
        },
        "pg_status": {
            str(name): {"last_enqueued_collective": a, "last_started_collective": -1, "last_completed_collective": b}
            for name, (a, b) in (status or {}).items()
        },
        "entries": [each for each in numbered if not (only_active and each["state"] == "completed")],
    }


def pickled(content):
    return pickle.dumps(content, protocol=2)


def as_json(content):
    """PyTorch writes the counters as text, and leaves out an empty list of entries."""
    status = {name: {key: str(value) for key, value in each.items()} for name, each in content["pg_status"].items()}
    return json.dumps({key: value for key, value in (content | {"pg_status": status}).items() if value != []}).encode()


def rank(number, content=None, **known):
    return RankEvidence(number, content and parse_dump(pickled(content)), **known)


def verdict(evidence):
    diagnosis = diagnose(evidence)
    return diagnosis.verdict, diagnosis.ranks

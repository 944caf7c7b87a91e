"""Opens the state of release 0.2.0, which knew a problem only by the first words of its text."""

from faultledger.notify.paging.memory import Memory, problem_key

_KINDS = {
    "Postgres": "postgres",
    "the fold cannot": "fold",
    "position": "fold",
    "this release cannot": "fold",
    "publishing has stopped": "publish",
    "no worker is": "workers",
    "the log is": "engine",
    "decisions are s": "lag",
    "the database s": "clock",
    "nodes in a": "checks",
    "more nodes went": "silence",
    "the token": "tokens",
}


def give_problems_their_kinds(memory: Memory) -> None:
    """One that fits no kind keeps its key, which no survey has, and so it is resolved."""
    for key, concern in list(memory.concerns.items()):
        if key.startswith("problem ") and not concern.facts.problem:
            kind = next((kind for words, kind in _KINDS.items() if key.startswith(f"problem {words}")), None)
            if kind and problem_key(kind) not in memory.concerns:
                concern.facts.problem = kind
                memory.concerns[problem_key(kind)] = memory.concerns.pop(key)

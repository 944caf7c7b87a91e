"""Opens the state of release 0.2.0, which knew a problem only by the first words of its text."""

from faultledger.notify.paging.state import PagerState, problem_key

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


def give_problems_their_kinds(state: PagerState) -> None:
    """One that fits no kind keeps its key, which no poll has, and so it is resolved."""
    for key, condition in list(state.conditions.items()):
        if key.startswith("problem ") and not condition.facts.problem:
            kind = next((kind for words, kind in _KINDS.items() if key.startswith(f"problem {words}")), None)
            if kind and problem_key(kind) not in state.conditions:
                condition.facts.problem = kind
                state.conditions[problem_key(kind)] = state.conditions.pop(key)

"""The cases in ../cases: each gives an input to `faultledger replay`, and says what an operator must end up with.

The input is a `file` under files/, or a `log` whose times are seconds. It may come with `options`, and with a
`policy`, or a `policy_text` as it is typed.
The clock runs to `until`: seconds for a log (by default one past its end), a time for a file (by default its end).
TOML has no null, so a case spells it "null".

    ends        The last standing of each NODE or NODE/DEVICE. `out` is cordon or isolate, and `in` is neither.
    counts      How many decisions have the fields given: `exactly`, or from `least` to `most`.
    most_out    No more nodes than this end out of service.
    awaited     Repairs ordered, less repairs cancelled.
    says        A pattern for standard error.
    or_refused  A pattern for an error, where a refusal is right too.
"""

import json
import math
import re
import tomllib
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from faultledger.cli.main import build_app
from faultledger.errors import UserError
from tests.formats.reading import CASES

START = datetime(2026, 3, 1, tzinfo=UTC)
OUT, IN = {"cordon", "isolate"}, {"release", "degrade"}


def cases():
    for path in sorted(CASES.glob("*.toml")):
        for case in tomllib.loads(path.read_text())["case"]:
            yield pytest.param(
                json.loads(json.dumps(case).replace('"null"', "null")), id=f"{path.stem}: {case['name']}"
            )


def moment(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def arguments(case, folder):
    given = ["--json", *case.get("options", [])]
    if "policy" in case:
        (folder / "policy.json").write_text(json.dumps(case["policy"]))
        given += ["--policy", str(folder / "policy.json")]
    if "policy_text" in case:
        (folder / "policy.yaml").write_text(case["policy_text"])
        given += ["--policy", str(folder / "policy.yaml")]
    if "file" in case:
        return [str(CASES / "files" / case["file"]), *given, *(["--until", case["until"]] if "until" in case else [])]
    log = [entry | {key: moment(entry[key]) for key in ("at", "time") if key in entry} for entry in case["log"]]
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    return [str(folder / "log.jsonl"), *given, "--until", moment(case.get("until", case["log"][-1]["at"] + 1))]


def check_standings(case, decisions):
    nodes, devices = {}, {}
    for decision in decisions:
        if decision["action"] in OUT | IN:
            nodes[decision["node"]] = decision["node_action"]
            devices[f"{decision['node']}/{decision['device']}"] = decision["action"]
    for target, wanted in case.get("ends", {}).items():
        assert (nodes | devices).get(target, "release") in {"out": OUT, "in": IN}.get(wanted, {wanted}), target
    assert len([node for node, standing in nodes.items() if standing in OUT]) <= case.get("most_out", math.inf)


def check_counts(case, decisions):
    for count in case.get("counts", []):
        fields = dict(count)
        exactly = fields.pop("exactly", None)
        least, most = (fields.pop("least", 0), fields.pop("most", math.inf)) if exactly is None else (exactly, exactly)
        matching = [decision for decision in decisions if fields == {name: decision.get(name) for name in fields}]
        assert least <= len(matching) <= most, count
    if "awaited" in case:
        actions = Counter(decision["action"] for decision in decisions)
        assert actions["repair"] - actions["cancel_repair"] == case["awaited"]


@pytest.mark.parametrize("case", list(cases()))
def test_case(case, tmp_path, capfd):
    try:
        build_app("replay")(["replay", *arguments(case, tmp_path)], standalone_mode=False)
    except UserError as error:
        if "or_refused" not in case:
            raise
        assert re.search(case["or_refused"], f"{capfd.readouterr().err}{error}")
        return
    output = capfd.readouterr()
    assert re.search(case.get("says", ""), output.err)
    decisions = [json.loads(line) for line in output.out.splitlines()]
    check_standings(case, decisions)
    check_counts(case, decisions)

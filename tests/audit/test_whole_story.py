"""What `explain` and `incidents` say of an escalation, a past hold, a quarantine's policy and a closed incident."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.audit.histories import report, write_lines
from tests.support import Cluster

START = datetime(2026, 3, 1, tzinfo=UTC)
THRICE = {"name": "thrice", "codes": ["flaky"], "times": 3, "within": "1h"}


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


@pytest.fixture(scope="module")
def past(service, tmp_path_factory):
    def hang(seconds):
        return seconds, report("lemon", "hang", "once", device="0", level="RestartNPU", message=f"at {seconds}")

    def flaky(seconds, assertion):
        return seconds, report("flaky", "flaky", assertion, level="SeparateNPU")

    reset = {"type": "repair", "node": "lemon", "device": "0", "ok": True}
    entries = [
        (0, {"type": "policy", "policy": {"guard": None, "frequency": [THRICE]}, "actor": "early"}),
        *((1, {"type": "node", "node": f"n{number}", "rack": "r1"}) for number in range(3)),
        (2, {"type": "node", "node": "held", "rack": "r2", "aliases": ["held.example"]}),
        (3, {"type": "silence", "code": "hidden", "for": "1d"}),
        (4, report("lemon", "hidden", level="SeparateNPU")),
        *(hang(10), (20, reset), hang(30), (40, reset), hang(50)),
        *(flaky(60 + step, "recover" if step % 2 else "occur") for step in range(6)),
        (100, {"type": "hold", "node": "held.example", "name": "brief", "for": 50}),
        (110, {"type": "window", "name": "psus", "rack": "r2", "for": 100}),
        (120, {"type": "hold", "node": "held", "device": "1", "name": "rma"}),
        (220, {"type": "retire", "node": "held", "device": "1"}),
        *((300, report(f"n{number}", "xid-74", "once")) for number in range(3)),
        (400, {"type": "incident", "incident": 1, "action": "close", "actor": "olga", "reason": "new switch"}),
        (402, report("10.0.0.7", "psu", level="SeparateNPU")),
        (404, {"type": "node", "node": "named", "aliases": ["10.0.0.7"]}),
        (409, report("named", "psu", "recover")),
        (410, {"type": "retire", "node": "n2"}),
        (500, {"type": "policy", "policy": {"guard": None, "frequency": [THRICE | {"times": 5}]}, "actor": "late"}),
        (510, report("recent", "flaky", level="SeparateNPU")),
    ]
    path = tmp_path_factory.mktemp("story") / "log.jsonl"
    write_lines(path, [entry | {"at": at(seconds)} for seconds, entry in entries])
    service.run("import", path, "--cluster", "whole-story")
    return Cluster(service, "whole-story")


def test_an_escalation_has_the_steps_of_the_earlier_outages_that_count_against_it(past):
    answer = past.get("/nodes/lemon/explain")
    assert [(each["code"], each["message"]) for each in answer["began_with"]] == [("hang", "at 10")]
    assert [(each["step"], each["outcome"]) for each in answer["tried"]] == [("reset", "done")] * 2
    printed = past.run("explain", "lemon").stdout
    assert "hang on lemon/0: at 10" in printed and printed.count("reset of lemon/0") == 2


@pytest.mark.parametrize(
    ("seconds", "names"),
    [
        (99, []),
        (105, ["brief"]),
        (130, ["brief", "window psus", "rma"]),
        (160, ["window psus", "rma"]),
        (215, ["rma"]),
        (221, []),
    ],
)
def test_the_holds_of_a_past_time(past, seconds, names):
    assert [hold["name"] for hold in past.get("/nodes/held/explain", at=at(seconds))["holds"]] == names


def test_a_quarantine_names_the_policy_that_set_it(past):
    [early], [late] = (past.get(f"/nodes/{node}/explain")["policies"] for node in ("flaky", "recent"))
    assert (early["actor"], early["settings"]["frequency"]) == ("early", [THRICE])
    assert (late["actor"], late["version"]) == ("late", early["version"] + 1)
    assert late["version"] == past.get("/policy")["version"]


def test_counts_end_with_an_imported_log(past):
    assert [each["count"] for each in past.get("/nodes/recent")["counts"]] == [1]


def test_an_outage_goes_on_across_a_new_alias(past):
    marks = [
        (each["outage"], each["seconds_out"]) for each in past.get("/nodes/named/explain")["timeline"] if each["outage"]
    ]
    assert marks == [("ended", 7), ("began", None)]
    assert past.get("/nodes/named/explain", at=at(405))["out_since"] == "2026-03-01T00:06:42Z"


def test_a_closed_incident(past):
    printed = " ".join(past.run("incidents", "1").stdout.split())
    assert "olga: new switch" in printed and "release: n[0-1]; retired: n2" in printed

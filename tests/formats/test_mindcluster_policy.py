import json

import pytest

from faultledger.core.policy import builtin_defaults, compile_policy
from faultledger.errors import UserError
from faultledger.formats.mindcluster.policy import import_mindcluster
from faultledger.formats.policy_file import load_policy
from tests.support import run_cli

# Mildest first, so that a code listed twice ends at its worse level.
HEADINGS = {
    "NotHandleFaultCodes": "NotHandleFault",
    "SubHealthFaultCodes": "SubHealthFault",
    "RestartRequestCodes": "RestartRequest",
    "RestartRequestFaultCodes": "RestartRequest",
    "RestartBusinessCodes": "RestartBusiness",
    "FreeRestartNPUCodes": "FreeRestartNPU",
    "RestartNPUCodes": "RestartNPU",
    "PreSeparateNPUCodes": "PreSeparateNPU",
    "PreSeparateFaultCodes": "PreSeparateNPU",
    "SeparateNPUCodes": "SeparateNPU",
    "SeparateFaultCodes": "SeparateNPU",
    "ResetFaultCodes": "SeparateNPU",
}
CONF = "manually_separate_policy.conf"


@pytest.fixture
def imported(tmp_path):
    def run(files):
        for name, content in files.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        policy, notes = import_mindcluster(tmp_path)
        return policy, "\n".join(notes)

    return run


def test_every_shipped_code_gets_the_level_of_its_file(shared, tmp_path):
    folder = shared / "data" / "mindcluster"
    done = run_cli("policy", "import-mindcluster", folder)
    (tmp_path / "policy.yaml").write_text(done.stdout)
    policy = compile_policy(load_policy(tmp_path / "policy.yaml"))
    for name, part, count in [
        ("faultCode.json", None, 802),
        ("SwitchFaultCode.json", None, 30),
        ("NodeDConfiguration.json", "FaultTypeCode", 59),
        ("publicFaultConfiguration.json", "publicFaultCode", 30),
    ]:
        table = json.loads((folder / name).read_text())
        table = table[part] if part else table
        wanted = {code: level for heading, level in HEADINGS.items() for code in table.get(heading, ())}
        assert len(wanted) == count
        assert {code: policy.level_of(code, reported="ManuallySeparateNPU") for code in wanted} == wanted
    for word in ("A2301001", "WaitProcessReadCMTime", "WaitDeviceResetTime", "publicFaultResource", CONF):
        assert word in done.stderr


def test_the_shipped_rules_are_carried_over(shared):
    policy, _ = import_mindcluster(shared / "data" / "mindcluster")
    assert [(len(r["codes"]), r["times"], r["within"], r["release_after"]) for r in policy["frequency"]] == [
        (41, 2, 86400, None),
        (1, 3, 86400, None),
        (1, 5, 86400, 172800),
        (1, 3, 86400, 172800),
    ]
    assert policy["duration"] == [{"codes": ["81078603"], "after": 20, "clear_after": 60, "level": "PreSeparateNPU"}]
    assert len(policy["relation"]) == 5
    switch = {"trigger": ["8C1F860B"], "with": ["[0x08520003,na,L2,na]"], "within": 300, "level": "SeparateNPU"}
    assert switch in policy["relation"]


def test_a_sites_own_rules_keep_their_level_and_bad_ones_are_listed(imported):
    rule = {"EventId": ["A1", "B2"], "TimeWindow": 600, "Times": 2, "FaultHandling": "PreSeparateNPU"}
    rules = [rule, rule | {"ReleaseTimeWindow": 90}, rule | {"EventId": ["b2", "C3"], "ReleaseTimeWindow": 2**32}]
    policy, notes = imported({"faultCustomization.json": {"FaultFrequency": [*rules, rule | {"Times": 0}, 7]}})
    assert [(r["codes"], r.get("level"), r["release_after"]) for r in policy["frequency"]] == [
        (["A1", "B2"], "PreSeparateNPU", 90),
        (["C3"], "PreSeparateNPU", None),
        (["*"], None, 172800),
    ]
    assert policy["duration"] == []
    assert "FaultFrequency[0]: skipped: ReleaseTimeWindow is missing" in notes
    assert "FaultFrequency[2]: an earlier rule wins for b2" in notes
    assert "FaultFrequency[3]: skipped: Times" in notes
    assert "FaultFrequency[4]: skipped" in notes


@pytest.mark.parametrize("in_config_map", [False, True])
def test_clusterds_counter_becomes_the_rule_for_every_code(imported, in_config_map):
    text = (
        "enabled: true\nseparate:\n  fault_window_hours: 12\n  fault_threshold: 5\nrelease:\n  fault_free_hours: -1\n"
    )
    policy, _ = imported({CONF: {"data": {CONF: text}} if in_config_map else text})
    rule = {"name": "repeat-offender", "codes": ["*"], "times": 5, "within": 43200, "release_after": None}
    assert policy["frequency"] == [rule]
    assert compile_policy(policy).effective["relation"] == builtin_defaults()["relation"]


def test_a_counter_that_is_off_leaves_no_rule(imported):
    assert imported({CONF: "enabled: false"})[0]["frequency"] == []


def test_network_codes_never_restart_and_a_custom_public_file_replaces_the_shipped_one(imported):
    policy, notes = imported(
        {
            "faultCode.json": {"RestartNPUCodes": ["81078603", "0x80E18005"], "RestrtCodes": ["AA"]},
            "publicFaultConfiguration.json": {"publicFaultCode": {"SeparateNPUCodes": ["010001001", "010001002"]}},
            "publicCustomization.json": {"publicFaultCode": {"SubHealthFaultCodes": ["010001001"]}},
            "faultcodes.json": {},
        }
    )
    assert policy["codes"] == {
        "81078603": "NotHandleFault",
        "80E18005": "RestartNPU",
        **dict.fromkeys(["81078607", "110000002", "110001024"], "PreSeparateNPU"),
        "010001001": "SubHealthFault",
    }
    assert "RestrtCodes is not carried over" in notes
    assert "faultcodes.json: not read" in notes


def test_a_relation_of_several_faults_is_listed_and_not_loosened(imported):
    rule = {"TriggerFault": "T", "RelationFaults": ["A", "B"], "FaultStrategy": "Separate"}
    policy, notes = imported({"relationFaultCustomization.json": [rule]})
    assert policy["relation"] == []
    assert "[0]: skipped: it waits for 2 RelationFaults" in notes


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "has none of MindCluster's files"),
        ({"faultCode.json": '{\n"SeparateNPUCodes": ["A" "B"]}'}, r"faultCode\.json, line 2"),
        ({"faultCode.json": ["A"]}, r"faultCode\.json: expected an object"),
        ({"faultCode.json": {"SeparateNPUCodes": ["A", {}]}}, r"SeparateNPUCodes\[1\]"),
        ({CONF: "separate: {fault_threshold: 51}"}, "fault_threshold.*1 to 50"),
    ],
)
def test_files_that_cannot_be_used_are_refused(imported, files, cause):
    with pytest.raises(UserError, match=cause):
        imported(files)


def test_an_empty_file_is_named(tmp_path):
    (tmp_path / "faultCode.json").touch()
    assert "faultCode.json: is empty" in import_mindcluster(tmp_path)[1][0]

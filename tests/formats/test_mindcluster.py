import json

import pytest
import yaml

from faultledger.formats.policy_file import load_policy
from tests.formats.reading import INPUTS, decided, entries, items, utc

START = 1773480600
SWITCH_CODE = "[0x00f103b0,155907,na,na]"


def config_map(data, kind="deviceinfo", node="n1"):
    return {"apiVersion": "v1", "data": data, "kind": "ConfigMap", "metadata": {"name": f"mindx-dl-{kind}-{node}"}}


def chip(number, began=0, **levels):
    details = {code: {"fault_time": (START + began) * 1000, "fault_level": level} for code, level in levels.items()}
    fault = {"npu_name": f"Ascend910-{number}", "fault_level": "SeparateNPU", "fault_code": ",".join(levels)}
    return fault | {"fault_time_and_level_map": details}


def devices(second, *faults, unhealthy=""):
    lists = {"huawei.com/Ascend910-Fault": json.dumps(faults), "huawei.com/Ascend910-Unhealthy": unhealthy}
    return {"DeviceInfoCfg": json.dumps({"DeviceInfo": {"DeviceList": lists, "UpdateTime": START + second}})}


def switches(second, *ports):
    levels = {f"{SWITCH_CODE}_0_{port}": {"fault_level": level} for port, level in ports}
    faults = [{"AssembledFaultCode": SWITCH_CODE, "SwitchChipId": 0, "SwitchPortId": port} for port, _ in ports]
    info = {"FaultCode": [json.dumps(fault) for fault in faults], "FaultTimeAndLevelMap": levels}
    return {"SwitchInfoCfg": json.dumps(info | {"UpdateTime": START + second})}


def public(**changes):
    fault = {"faultId": "link-0042", "faultCode": "220001001", "faultTime": START * 1000, "assertion": "occur"}
    return fault | {"influence": [{"nodeName": "n1", "deviceIds": [0, 3]}]} | changes


def test_a_public_fault_is_a_report_for_each_device():
    message = {"id": "message-1", "resource": "pingmesh", "faults": [public()]}
    reports = entries(message)
    assert [(r.node, r.device, r.code) for r in reports] == [("n1", "0", "220001001"), ("n1", "3", "220001001")]
    assert reports[0].time == utc("2026-03-14T09:30")
    assert entries(config_map({"PublicFault": json.dumps(message)})) == reports


def test_a_bad_public_fault_is_named_and_the_others_kept():
    bad, *good = items({"faults": [public(assertion="maybe"), public(faultCode=20001001)]})
    assert bad.field == "faults[0].influence[0].assertion"
    assert [report.code for report in good] == ["020001001"] * 2


def test_absence_is_recovery_and_a_fault_can_come_back(tmp_path):
    first, second = chip(0, A="SeparateNPU"), chip(1, B="PreSeparateNPU")
    history = [devices(1, first, second), devices(50, second), devices(100, first)]
    assert decided(tmp_path, [config_map(data) for data in history]) == [
        ("isolate", "n1", "0"),
        ("cordon", "n1", "1"),
        ("release", "n1", "0"),
        ("isolate", "n1", "0"),
        ("release", "n1", "1"),
    ]


def test_each_code_has_its_own_level():
    mild, grave, _ = entries(config_map(devices(1, chip(0, A="NotHandleFault", B="RestartNPU"))))
    assert (mild.level, grave.level, grave.time) == ("NotHandleFault", "RestartNPU", utc("2026-03-14T09:30"))


def test_chips_that_are_out_with_no_code():
    data = devices(1, unhealthy="Ascend910-2,Ascend910-5") | {"ManuallySeparateNPU": "Ascend910-5"}
    reports = entries(config_map(data))[:-1]
    assert [(r.device, r.level) for r in reports] == [("2", "SeparateNPU"), ("5", "ManuallySeparateNPU")]


def test_one_kind_of_snapshot_does_not_clear_another(tmp_path):
    ports = switches(1, (1, "Separate"), (2, "NotHandle"))
    history = [ports, devices(2), switches(3, (2, "SubHealthFault")), switches(4)]
    actions = decided(tmp_path, [config_map(data) for data in history])
    assert actions == [("isolate", "n1", None), ("degrade", "n1", None), ("release", "n1", None)]


def test_node_snapshots_with_no_time_can_repeat(tmp_path):
    fan = {"DeviceType": "FAN", "DeviceId": 2, "FaultCode": ["04000007"], "FaultLevel": "PreSeparateFault"}
    history = [{"NodeInfo": {"FaultDevList": faults}, "CheckCode": "x"} for faults in ([fan], None, [fan])]
    assert [action for action, *_ in decided(tmp_path, history, node="n1")] == ["cordon", "release", "cordon"]


def test_yaml_lists_and_watch_events_give_the_same():
    one = config_map(devices(1, chip(0, A="SeparateNPU")))
    listed = {"apiVersion": "v1", "items": [one], "kind": "List"}
    for form in (listed, yaml.dump(listed), "---\n" + yaml.dump(one), {"type": "MODIFIED", "object": one}):
        assert entries(form) == entries(one)
    for text in (json.dumps(one, indent=1), yaml.dump(one)):
        for saved in (f"# saved\n{text}", f"```\n{text}\n```\n", text.replace("\n", "\r")):
            assert entries(saved) == entries(one)
    assert entries({"type": "DELETED", "object": one}) == []


@pytest.mark.parametrize(
    "data",
    [
        devices(1, chip(0, A="SeparateNPU"), chip(1, A="Unheard")),
        devices(1, {"fault_code": "A"}),
        {"DeviceInfoCfg": "{}"},
        {"DeviceInfoCfg": '{"DeviceInfo'},
        {"SwitchInfoCfg": "{}"},
        {"NodeInfo": "{}"},
    ],
)
def test_a_snapshot_that_cannot_be_read_whole_recovers_nothing(data):
    [rejection] = items(config_map(data), "mindcluster")
    assert rejection.field.startswith(next(iter(data)))


def test_yaml_aliases_are_refused():
    assert "alias" in items("items: [&a {data: {}}, *a]", "mindcluster")[0].reason


def test_a_whole_message_under_a_typed_policy(tmp_path):
    message, policy = (
        (INPUTS / "public-fault.json").read_text(),
        load_policy(INPUTS / "typed-policy.yaml"),
    )
    assert decided(tmp_path, message, policy=policy) == [("isolate", "train-07", "2"), ("isolate", "train-07", "3")]


def noded(event, version, second):
    psu = {"DeviceType": "PSU", "DeviceId": 1, "FaultCode": ["03000009"], "FaultLevel": "SeparateFault"}
    data = {"NodeInfo": json.dumps({"NodeInfo": {"FaultDevList": [psu]}})}
    found = config_map(data | ({} if second is None else {"updateTime": START + second}), "nodeinfo")
    found["metadata"]["resourceVersion"] = str(version)
    return {"type": event, "object": found}


@pytest.mark.parametrize("seconds", [(0, 0, 90, 90), [None] * 4], ids=["timed", "untimed"])
def test_noded_deletes_its_config_map_each_time_that_the_node_is_well(tmp_path, seconds):
    history = list(map(noded, ["ADDED", "DELETED"] * 2, range(4), seconds))
    assert [action for action, *_ in decided(tmp_path, history)] == ["isolate", "release"] * 2


def test_nodeds_deletion_leaves_the_chips_faults_and_its_empty_config_map_says_nothing(tmp_path):
    history = [config_map(devices(1, chip(0, A="SeparateNPU"))), noded("DELETED", 1, 5), config_map({}, "nodeinfo")]
    assert decided(tmp_path, history) == [("isolate", "n1", "0")]


def test_a_plane_that_is_down_takes_the_node_out_although_the_policy_ignores_each_port(tmp_path):
    def plane(second, count, level):
        info = json.loads(switches(second, *((port, "NotHandle") for port in range(count)))["SwitchInfoCfg"])
        return config_map({"SwitchInfoCfg": json.dumps(info | {"FaultLevel": level})})

    history = [plane(0, 15, "NotHandle"), plane(5, 16, "Separate"), plane(9, 15, "NotHandle")]
    actions = decided(tmp_path, history, policy={"codes": {SWITCH_CODE: "NotHandleFault"}})
    assert actions == [("isolate", "n1", None), ("release", "n1", None)]

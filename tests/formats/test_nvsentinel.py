import pytest

from tests.formats.reading import decided, entries, items, utc

FIRST, SECOND = "0000:17:00.0", "0000:2a:00.0"


def event(second=0, gpu=FIRST, **fields):
    entities = [{"entityType": "GPU_UUID", "entityValue": f"GPU-{gpu}"}, {"entityType": "PCI", "entityValue": gpu}]
    return {
        "agent": "syslog-health-monitor",
        "checkName": "SysLogsXIDError",
        "nodeName": "n1",
        "generatedTimestamp": f"2026-03-14T09:30:{second:02}Z",
        "entitiesImpacted": entities if gpu else [],
    } | fields


@pytest.mark.parametrize(
    ("fields", "code", "level"),
    [
        ({"isFatal": True, "errorCode": ["48"], "recommendedAction": "COMPONENT_RESET"}, "xid-48", "RestartNPU"),
        ({"isFatal": True, "errorCode": ["145.RLW"], "recommendedAction": 2}, "xid-145", "RestartNPU"),
        ({"isFatal": True, "errorCode": ["XID-64"], "recommendedAction": 5}, "xid-64", "SeparateNPU"),
        ({"isFatal": True, "checkName": "GpuMemWatch"}, "GpuMemWatch", "SeparateNPU"),
        ({"checkName": "GpuPowerWatch", "errorCode": ["DCGM_FR_POWER"]}, "DCGM_FR_POWER", "SubHealthFault"),
        ({"errorCode": ["13"]}, "xid-13", None),
        ({"errorCode": ["109"]}, "xid-109", "SubHealthFault"),
        ({"isFatal": True, "errorCode": ["Xid 79"], "checkName": "Custom"}, "xid-79", "SeparateNPU"),
        ({"isFatal": True, "errorCode": ["XID_79"], "processingStrategy": 1}, "xid-79", "SeparateNPU"),
        ({"isFatal": True, "errorCode": [79], "checkName": "SysLogsGPUFallenOff"}, "xid-79", "SeparateNPU"),
        ({"isFatal": True, "errorCode": ["79"], "checkName": "CSPMaintenance"}, "79", "SeparateNPU"),
        ({"errorCode": ["48"], "processingStrategy": "STORE_ONLY"}, "observed:xid-48", "NotHandleFault"),
    ],
)
def test_codes_and_levels(fields, code, level):
    [report] = entries(event(**fields))
    assert (report.node, report.device, report.code, report.level) == ("n1", FIRST, code, level)


def test_a_switch_fault_is_the_whole_nodes():
    [report] = entries(event(checkName="SysLogsSXIDError", errorCode=["20034"], isFatal=True))
    assert (report.code, report.device) == ("sxid-20034", None)


def test_every_wrapping_and_spelling():
    plain = event(isFatal=True, errorCode=["48"])
    stored = {key.lower(): value for key, value in plain.items()} | {"generatedtimestamp": {"seconds": "1773480600"}}
    for form in ({"version": 1, "events": [plain]}, [plain], {"healthevent": stored}, {"spec": plain}):
        assert entries(form) == entries(plain)
    assert entries(plain)[0].time == utc("2026-03-14T09:30")


def test_a_healthy_event_clears_its_gpu_or_else_its_whole_check(tmp_path):
    history = [
        event(0, FIRST, isFatal=True, errorCode=["54"]),
        event(1, SECOND, isFatal=True, errorCode=["54"]),
        event(2, None, isHealthy=True, checkName="GpuMemWatch"),
        event(3, SECOND, isHealthy=True),
    ]
    expected = [("isolate", "n1", FIRST), ("isolate", "n1", SECOND), ("release", "n1", SECOND)]
    assert decided(tmp_path, history) == expected
    assert decided(tmp_path, [*history, event(4, None, isHealthy=True)]) == [*expected, ("release", "n1", FIRST)]


def test_a_recommended_restart_orders_a_reboot(tmp_path):
    history = [event(isFatal=True, errorCode=["119"], recommendedAction="RESTART_BM")]
    assert decided(tmp_path, history) == [("isolate", "n1", FIRST), ("repair", "n1", None)]


def test_a_bad_event_fails_alone():
    bad, good = items({"events": [event(nodeName=""), event()]})
    assert (bad.field, good.node) == ("events[0].nodeName", "n1")


def cloud_event(inner, id="1", type="com.nvidia.nvsentinel.health.v1"):
    data = {"metadata": {"cluster": "c", "job": "exporter"}, "healthEvent": inner}
    return {"specversion": "1.0", "type": type, "id": id, "data": data}


def test_a_cloud_event_is_its_event_however_often_the_exporter_sends_it():
    plain = event(isFatal=True, errorCode=["48"])
    assert entries([cloud_event(plain, "1"), cloud_event(plain, "2")]) == entries(plain) * 2
    assert "not a health event" in items(cloud_event(plain, type="com.example.other"), "nvsentinel")[0].reason


def test_the_exporters_own_request_is_taken(cluster):
    body, headers = cloud_event(event(isFatal=True)), {"Content-Type": "application/cloudevents+json"}
    assert cluster.http.post("/ingest/nvsentinel", json=body, headers=headers).json()["accepted"] == 1


UNREMEDIATED = [
    *({"processingStrategy": strategy} for strategy in ("STORE_ONLY", 2, "STORE_AND_ANALYSE", 3, "yet_another")),
    {"quarantineOverrides": {"skip": True}},
]


@pytest.mark.parametrize("terms", UNREMEDIATED)
def test_an_event_that_nvsentinel_would_not_act_on_orders_nothing_whatever_the_policy(tmp_path, terms):
    fatal = {"isFatal": True, "errorCode": ["79"], "recommendedAction": "RESTART_BM"}
    history = [event(second, **fatal, **terms) for second in range(0, 60, 10)]
    assert decided(tmp_path, history, policy={"codes": {"xid-79": "RestartNPU"}}) == []


@pytest.mark.parametrize("terms", UNREMEDIATED[:-1])
def test_nor_does_it_mend_anything(tmp_path, terms):
    fatal = {"isFatal": True, "checkName": "GpuMemWatch"}
    history = [
        event(0, **fatal),
        event(1, **fatal, **terms),
        event(9, checkName="GpuMemWatch", isHealthy=True, **terms),
    ]
    assert decided(tmp_path, history) == [("isolate", "n1", FIRST)]


def nic(second, *port, **fields):
    entities = [{"entityType": "NIC", "entityValue": "mlx5_2"}]
    entities += [{"entityType": "NICPort", "entityValue": number} for number in port]
    return event(second, checkName="InfiniBandStateCheck", entitiesImpacted=entities, **fields)


def test_each_port_of_a_nic_fails_and_recovers_alone(tmp_path):
    history = [nic(0, "1", isFatal=True), nic(1, "2", isHealthy=True), nic(2, isHealthy=True)]
    assert decided(tmp_path, history) == [("isolate", "n1", "mlx5_2:1")]
    assert decided(tmp_path, [*history, nic(3, "1", isHealthy=True)])[1:] == [("release", "n1", "mlx5_2:1")]


@pytest.mark.parametrize("codes", [[], ["link_downed"]])
def test_a_healthy_port_closes_a_fault_on_the_bare_nic(tmp_path, codes):
    history = [nic(0, isFatal=True, errorCode=codes), nic(1, "1", isHealthy=True, errorCode=codes)]
    assert decided(tmp_path, history) == [("isolate", "n1", "mlx5_2"), ("release", "n1", "mlx5_2")]

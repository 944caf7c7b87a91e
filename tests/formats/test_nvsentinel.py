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
        ({"isFatal": True, "errorCode": ["48"], "processingStrategy": "STORE_ONLY"}, "xid-48", "NotHandleFault"),
        ({"isFatal": True, "errorCode": ["48"], "quarantineOverrides": {"skip": True}}, "xid-48", "NotHandleFault"),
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

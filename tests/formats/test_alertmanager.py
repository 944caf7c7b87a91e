import json

import httpx
import pytest

from tests.formats.reading import entries, items, utc
from tests.support import Part, eventually, free_port, need_program

DCGM = {"Hostname": "gpu-1", "instance": "10.0.0.1:9400", "gpu": "3", "device": "nvidia3", "UUID": "GPU-1"}


def alert(status="firing", **labels):
    times = {"startsAt": "2026-03-14T09:30:00.123456789Z", "endsAt": "0001-01-01T00:00:00Z"}
    if status == "resolved":
        times["endsAt"] = "2026-03-14T10:00:00Z"
    return {"status": status, "labels": {"alertname": "Hot", **labels}, **times}


def notification(*alerts, **more):
    return {"receiver": "faultledger", "status": "firing", "alerts": list(alerts), "version": "4", **more}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (DCGM, ("gpu-1", "3", "Hot", "occur")),
        (DCGM | {"node": "worker-1"}, ("worker-1", "3", "Hot", "occur")),
        ({"instance": "gpu-1:9100", "device": "sda"}, ("gpu-1", None, "Hot", "occur")),
        ({"instance": "[fd00::1]:9100", "level": "critical"}, ("fd00::1", None, "Hot", "occur")),
        (DCGM | {"err_code": "79"}, ("gpu-1", "3", "xid-79", "once")),
        (DCGM | {"xid": "48"}, ("gpu-1", "3", "xid-48", "once")),
        (DCGM | {"alertname": "GpuXidError"}, ("gpu-1", "3", "GpuXidError", "once")),
        (DCGM | {"fault_code": "xid-95"}, ("gpu-1", "3", "xid-95", "once")),
        (DCGM | {"xid": "Xid 79"}, ("gpu-1", "3", "xid-79", "once")),
        (DCGM | {"err_code": "XID_79"}, ("gpu-1", "3", "xid-79", "once")),
        (DCGM | {"alertname": "GpuXid", "fault_code": "79"}, ("gpu-1", "3", "xid-79", "once")),
        (DCGM | {"alertname": "XID_79"}, ("gpu-1", "3", "xid-79", "once")),
        (DCGM | {"fault_code": "79"}, ("gpu-1", "3", "79", "occur")),
        (DCGM | {"err_code": "0"}, ("gpu-1", "3", "Hot", "occur")),
        ({"node": "a", "alertname": "SwitchSXid", "err_code": "20034"}, ("a", None, "sxid-20034", "once")),
        ({"node": "a", "alertname": "CarbonDioxide", "err_code": "5"}, ("a", None, "CarbonDioxide", "occur")),
    ],
)
def test_labels(labels, expected):
    [report] = entries(notification(alert(**labels)))
    assert (report.node, report.device, report.code, report.assertion) == expected
    assert report.time == utc("2026-03-14T09:30:00.123456")


def test_other_labels_can_be_named():
    body = notification(alert(box="b", instance="x:1", npu="2", kind="E1", how="separate"))
    [report] = entries(body, mapping=["box=node", "npu=device", "kind=code", "how=level"])
    assert (report.node, report.device, report.code, report.level) == ("b", "2", "E1", "SeparateNPU")


def test_resolved_is_a_recovery_but_not_for_an_xid():
    [report] = entries(notification(alert("resolved", **DCGM), alert("resolved", **DCGM, err_code="79")))
    assert (report.code, report.assertion, report.time) == ("Hot", "recover", utc("2026-03-14T10:00"))


def test_a_repeat_is_the_same_report_whatever_its_annotations():
    later = alert(**DCGM) | {"annotations": {"summary": "now 97 degrees"}, "endsAt": "2026-03-14T11:00:00Z"}
    assert entries(notification(alert(**DCGM))) == entries(notification(later))


def test_a_fault_of_two_alerts_ends_with_the_last():
    body = notification(alert("resolved", node="a", mountpoint="/"), alert(node="a", mountpoint="/data"))
    assert [report.assertion for report in entries(body)] == ["occur"]


def test_a_bad_alert_fails_alone():
    nameless, report, cut = items(notification(alert(), alert(**DCGM), truncatedAlerts=4))
    assert (nameless.field, report.node, cut.field) == ("alerts[0].labels", "gpu-1", "truncatedAlerts")


@pytest.mark.slow
def test_a_real_alertmanager_fires_and_resolves(cluster, tmp_path):
    program, port = need_program("prometheus-alertmanager"), free_port()
    webhook = {
        "url": f"{cluster.service.api_url}{cluster.path}/ingest/alertmanager",
        "http_config": {"authorization": {"credentials": cluster.service.new_token("reporter", cluster.name)}},
    }
    route = {"receiver": "faultledger", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "faultledger", "webhook_configs": [webhook]}]}
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config))
    flags = [f"--config.file={tmp_path}/alertmanager.yml", f"--storage.path={tmp_path}/data"]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    hot = {"alertname": "GpuTooHot", **DCGM, "fault_level": "PreSeparateNPU"}
    xid = {"alertname": "GpuXid", **DCGM, "Hostname": "gpu-2", "err_code": "48", "err_msg": "Double Bit ECC Error"}

    def standings():
        return sorted((d["node"], d["device"], d["action"]) for d in cluster.decisions() if d["action"] != "repair")

    def notifications(kind):
        prefix = f'alertmanager_notifications_{kind}{{integration="webhook"'
        return sum(
            float(line.split()[-1]) for line in http.get("/metrics").text.splitlines() if line.startswith(prefix)
        )

    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
        Part("alertmanager", [program, *flags], tmp_path),
    ):
        eventually(lambda: http.get("/-/ready").is_success)
        firing = [{"labels": labels, "startsAt": "2025-01-01T00:00:00Z"} for labels in (hot, xid)]
        http.post("/api/v2/alerts", json=firing).raise_for_status()
        eventually(lambda: standings() == [("gpu-1", "3", "cordon"), ("gpu-2", "3", "isolate")])
        eventually(lambda: notifications("total") >= 3)
        ended = [sent | {"endsAt": "2025-01-01T00:05:00Z"} for sent in firing]
        http.post("/api/v2/alerts", json=ended).raise_for_status()
        eventually(lambda: ("gpu-1", "3", "release") in standings())
        assert notifications("failed_total") == 0

    cluster.settle()
    assert standings() == [("gpu-1", "3", "cordon"), ("gpu-1", "3", "release"), ("gpu-2", "3", "isolate")]
    reports = [entry for entry in cluster.get("/entries")["items"] if entry["type"] == "report"]
    assert sorted(report.get("assertion", "occur") for report in reports) == ["occur", "once", "recover"]

"""The recipe's Prometheus rules and Alertmanager route, as docs/recipes.md has them, with a stand-in exporter."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import yaml

from tests.schedulers.test_recipes import block
from tests.support import Part, eventually, free_port, need_program

pytestmark = pytest.mark.slow

GPU = {"Hostname": "gpu-1", "UUID": "GPU-5d2c6e1a", "pci_bus_id": "00000000:3B:00.0"}
COUNT, LAST = "DCGM_EXP_XID_ERRORS_COUNT", "DCGM_FI_DEV_XID_ERRORS"


def series(name, **labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in (GPU | labels).items()) + "}"


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.page
        self.send_response(500 if page is None else 200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write((page or "").encode())

    def log_message(self, *_):
        pass


@contextmanager
def exporter():
    with HTTPServer(("127.0.0.1", 0), Exporter) as server:
        server.page = ""
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def alertmanager(cluster, folder, port):
    config = yaml.safe_load(block("webhook_configs"))
    [webhook] = config["receivers"][1]["webhook_configs"]
    webhook["url"] = f"{cluster.service.api_url}{cluster.path}/ingest/alertmanager"
    webhook["http_config"]["authorization"]["credentials_file"] = str(folder / "token")
    config["route"]["routes"][0]["group_interval"] = "200ms"
    (folder / "token").write_text(cluster.service.new_token("reporter", cluster.name))
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    flags = [f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alerts"]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    return Part("alertmanager", [need_program("prometheus-alertmanager"), *flags], folder)


def prometheus(folder, port, exporter_port, alertmanager_port):
    rules = yaml.safe_load(block(LAST))
    # A rule on the bare metric, for another node. What it makes of each step shows that the step has come through.
    witness = {"alert": "GpuXid", "expr": f"{LAST} > 0", "labels": {"team": "faultledger", "node": "witness"}}
    rules["groups"][0]["rules"].append(witness)
    (folder / "rules.yml").write_text(json.dumps(rules))
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager_port}"]}]}]},
        "scrape_configs": [{"job_name": "dcgm", "static_configs": [{"targets": [f"127.0.0.1:{exporter_port}"]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/metrics"]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--rules.alert.resend-delay=1s"]
    return Part("prometheus", [need_program("prometheus"), *flags], folder)


@pytest.mark.parametrize("counts", [True, False], ids=["with the counter", "with the last Xid alone"])
def test_one_xid_is_one_fault_through_new_pods_a_shifted_index_and_a_failed_scrape(cluster, tmp_path, counts):
    def page(count=1, **labels):
        counter = f"{series(COUNT, **labels, **({'xid': 48} if count else {}))} {count}\n"
        return f"{series(LAST, err_code=48, **labels)} 48\n" + counter * counts

    def reports(node):
        logged = cluster.get("/entries")["items"]
        return [(e["device"], e["code"]) for e in logged if e["type"] == "report" and e["node"] == node]

    def alerts():
        return {alert["labels"].get("node") for alert in http.get("/api/v1/alerts").json()["data"]["alerts"]}

    port, alertmanager_port = free_port(), free_port()
    with (
        exporter() as dcgm,
        alertmanager(cluster, tmp_path, alertmanager_port),
        prometheus(tmp_path, port, dcgm.server_port, alertmanager_port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        dcgm.page = page(gpu=3, pod="train-0")
        eventually(lambda: reports("gpu-1") and reports("witness"))
        cluster.http.post("/entries", json={"type": "repair", "node": "gpu-1", "ok": True}).raise_for_status()
        steps = [page(gpu=3), page(gpu=3, pod="train-1"), None, page(gpu=2, pod="train-1"), page(0, gpu=2, pod="eval")]
        for dcgm.page in steps:
            before = len(reports("witness"))
            eventually(lambda n=before: len(reports("witness")) > n if dcgm.page else "witness" not in alerts())

    cluster.settle()
    assert reports("gpu-1") == [(GPU["pci_bus_id"], "xid-48")]
    actions = [decision["action"] for decision in cluster.decisions() if decision.get("node") == "gpu-1"]
    assert actions == ["isolate", "repair", "release"]


def test_over_hours_a_kept_value_is_no_news_and_a_second_xid_is(tmp_path):
    """Minute by minute: an Xid at 5, the exporter away from 60 to 89, and the same Xid again at 180."""
    last = {"series": series(LAST, err_code=48), "values": "_x5 48x54 _x30 48x120"}
    count = {"series": series(COUNT, xid=48), "values": "_x5 1x4 _x170 1x4"}

    def firing(name, minutes, **labels):
        alert = {"exp_labels": GPU | labels | {"team": "faultledger"}}
        return [
            {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [alert] * (minute in minutes)}
            for minute in (1, 6, 20, 30, 91, 170, 181, 200)
        ]

    tests = [
        {
            "input_series": [last, count],
            "alert_rule_test": firing("GpuXid", (6, 181), xid=48) + firing("GpuLastXid", ()),
        },
        {"input_series": [last], "alert_rule_test": firing("GpuLastXid", (6,), err_code=48)},
    ]
    (tmp_path / "rules.yml").write_text(block(LAST))
    tests = [test | {"interval": "1m"} for test in tests]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))
    command = [need_program("promtool"), "test", "rules", "cases.yml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

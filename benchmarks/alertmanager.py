"""Prometheus's Alertmanager, given the same reports as alerts."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import httpx

from benchmarks import load
from benchmarks.figures import expect
from benchmarks.reports import Entry, batches
from faultledger.embedded.ports import LOOPBACK, free_port
from faultledger.errors import UserError
from tests.support import Part

# Its cheapest set-up: one group, and a receiver that notifies nobody.
_CONFIGURATION = "route: {receiver: nobody, group_wait: 1h}\nreceivers: [{name: nobody}]\n"
_ALERTS = "/api/v2/alerts"


def find_alertmanager() -> str:
    if found := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager"):
        return found
    raise UserError("Alertmanager is not installed. On Debian: apt-get install prometheus-alertmanager")


def _alert(report: Entry) -> Entry:
    labels = {"alertname": report["code"], **{name: report[name] for name in ("node", "device", "source")}}
    return {"labels": labels, "annotations": {"message": report["message"]}, "startsAt": report["time"]}


def accepting_rate(folder: Path, reports: Sequence[Entry], batch: int, connections: int) -> float:
    """Reports a second, on a new server."""
    port = free_port()
    (folder / "alertmanager.yml").write_text(_CONFIGURATION)
    command = [find_alertmanager(), f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/data"]
    command += [f"--web.listen-address={LOOPBACK}:{port}", "--cluster.listen-address="]
    requests = [load.post(_ALERTS, [_alert(report) for report in part]) for part in batches(reports, batch)]
    with (
        httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=60) as http,
        Part("alertmanager", command, folder, ready=lambda: http.get("/-/ready").is_success),
    ):
        sent = load.send(port, requests, connections)
        expect("Alertmanager's statuses", {answer.status for answer in sent.answers}, {200})
        expect("alerts", len(http.get(_ALERTS).json()), len({(each["node"], each["device"]) for each in reports}))
    return len(reports) / (sent.ended - sent.began)

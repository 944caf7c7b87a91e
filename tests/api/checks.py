"""What the API's tests share."""

from typing import Any

import httpx

from tests.support import Cluster


def report(node: str = "gpu-1", **fields: Any) -> dict[str, Any]:
    return {"node": node, "code": "xid-54", **fields}


def problem(response: httpx.Response, status: int) -> dict[str, Any]:
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status and body["title"] and body["detail"]
    if status in (429, 503):
        assert int(response.headers["retry-after"]) >= 1
    return body


def logged(cluster: Cluster) -> list[dict[str, Any]]:
    """The log, without its opening and the service's own entries."""
    entries = cluster.get("/entries", after=2, limit=10_000)["items"]
    return [entry for entry in entries if entry["type"] not in ("tick", "stalled", "resumed")]

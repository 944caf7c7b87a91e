"""One cluster of a running service, as its users see it."""

import json
import subprocess
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tests.support.waiting import eventually

if TYPE_CHECKING:
    from tests.support.stack import Stack


class Cluster:
    def __init__(self, service: "Stack", name: str) -> None:
        self.service = service
        self.name = name
        self.path = f"/v1/clusters/{name}"
        self.http = service.client()
        self.http.base_url = service.api_url + self.path

    def post(self, *entries: Mapping[str, Any], wait: float | None = 30) -> dict[str, Any]:
        response = self.http.post("/entries", json=entries, params={} if wait is None else {"wait": wait})
        assert response.status_code == 202, response.text
        answer = response.json()
        assert not answer["rejected"], answer
        assert wait is None or answer["folded"], answer
        return answer

    def put_policy(self, policy: Mapping[str, Any] | str) -> None:
        body = {"content": policy} if isinstance(policy, str) else {"json": policy}
        response = self.http.put("/policy", params={"wait": 30, "reason": "test"}, **body)
        assert response.is_success, response.text

    def get(self, path: str, **params: Any) -> Any:
        response = self.http.get(path, params=params or None)
        assert response.status_code == 200, response.text
        return response.json()

    def decisions(self) -> list[dict[str, Any]]:
        found, page = [], {"next": 0}
        while (page := self.get("/decisions", after=page["next"]))["items"]:
            found += page["items"]
        return found

    def stream(self, shadow: bool = False) -> list[dict[str, Any]]:
        key = f"faultledger:{self.name}:{'shadow' if shadow else 'decisions'}"
        with self.service.redis_client() as client:
            return [json.loads(fields["data"]) for _, fields in client.xrange(key)]

    def settle(self, timeout: float = 60) -> dict[str, Any]:
        """The status, once everything appended so far is folded and published."""

        def settled() -> dict[str, Any]:
            status = self.get("/status")
            assert status["folded"] == status["position"] and status["published"] == status["decided"], status
            return status

        return eventually(settled, timeout)

    def sql(self, query: str, params: Any = None) -> list[dict[str, Any]]:
        if params is None and "%(cluster)s" in query:
            params = {"cluster": self.name}
        return self.service.sql(query, params)

    def run(
        self, *args: object, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        return self.service.run(*args, env={"FAULTLEDGER_CLUSTER": self.name, **(env or {})}, **options)

"""One cluster of a faultledger service, as Python calls."""

import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from faultledger.client.discovery import Address, Credential
from faultledger.client.errors import ServiceError, Unreachable
from faultledger.client.transport import HttpTransport
from faultledger.errors import UserError
from faultledger.model.abilities import Ability, as_text
from faultledger.model.answers import Cluster, ClusterList, ClusterStatus, Listing, Rejected
from faultledger.model.entries import Assertion, ComponentKind
from faultledger.model.view_types import (
    CampaignView,
    CheckView,
    EscalationView,
    HoldView,
    IncidentView,
    InventoryView,
    JobSummary,
    JobView,
    NodeSummary,
    NodeView,
    OrdersView,
    PolicyView,
    RepairView,
    SilenceView,
    WindowView,
)

Decision = dict[str, Any]
T = TypeVar("T")

_POLL_SECONDS = 20


class Receipt(msgspec.Struct, kw_only=True):
    """The answer to an append. `decisions` and `folded` are filled in only with `wait`."""

    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejected] = []
    position: int | None = None
    decisions: list[Decision] = []
    folded: bool = False


def _joined(first: Receipt, second: Receipt, offset: int) -> Receipt:
    """Of a batch that was sent in two parts, the second of which began at `offset`."""
    return Receipt(
        accepted=first.accepted + second.accepted,
        duplicates=first.duplicates + second.duplicates,
        rejected=first.rejected
        + [msgspec.structs.replace(each, index=each.index + offset) for each in second.rejected],
        position=second.position or first.position,
        decisions=first.decisions + second.decisions,
        folded=all(each.folded for each in (first, second) if each.position) and (first.folded or second.folded),
    )


def segment(name: str) -> str:
    """A name as one part of a URL's path."""
    return quote(name, safe="", errors="surrogateescape") if name.strip(".") else name.replace(".", "%2E")


class Client:
    """Safe to share between threads. A call is retried for `retry_for` seconds, and then raises `Unreachable`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | Credential | None = None,
        *,
        cluster: str = "default",
        ca_file: Path | str | None = None,
        timeout: float = 30,
        retry_for: float = 60,
    ) -> None:
        self.cluster = cluster
        self.retry_for = retry_for
        self._transport = HttpTransport(url, token, ca_file, timeout)

    @property
    def url(self) -> str:
        return self._transport.address.url

    @property
    def address(self) -> Address:
        return self._transport.address

    @property
    def ca_file(self) -> Path | str | None:
        """The authority that it trusts, unless those are the system's."""
        return self._transport.ca_file

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, entries: Iterable[Mapping[str, Any] | msgspec.Struct], *, wait: float | None = None) -> Receipt:
        """Appends one batch. An entry with no `id` is given one, so that a retry cannot append it twice.

        Entries that the service rejects are listed in the receipt, and raise nothing. A batch that is too much work
        for one request, such as thousands of large jobs, is sent in parts.
        """
        batch = [dict(e) if isinstance(e, Mapping) else msgspec.to_builtins(e) for e in entries]
        if not batch:
            return Receipt(folded=wait is not None)
        for entry in batch:
            if entry.get("id") is None:
                entry["id"] = uuid.uuid4().hex
        return self._append(batch, wait)

    def _append(self, batch: list[dict[str, Any]], wait: float | None) -> Receipt:
        try:
            answer = self.request("POST", "entries", params={"wait": wait}, json=batch, repeatable=True)
        except ServiceError as error:
            if error.problem.get("split") and (half := len(batch) // 2):
                return _joined(self._append(batch[:half], wait), self._append(batch[half:], wait), half)
            if error.status != 422 or not error.problem.get("rejected"):
                raise
            answer = error.problem
        return self._typed(answer, Receipt)

    def send(self, entry: Mapping[str, Any], *, wait: float | None = None) -> Receipt:
        """Appends one entry, leaving out fields that are None. Raises `ServiceError` if it is rejected."""
        receipt = self.append([{key: value for key, value in entry.items() if value is not None}], wait=wait)
        if receipt.rejected:
            raise ServiceError(str(receipt.rejected[0]), 422, msgspec.to_builtins(receipt))
        return receipt

    def report(
        self,
        node: str,
        code: str,
        *,
        device: str | int | None = None,
        assertion: Assertion = "occur",
        time: datetime | None = None,
        level: str | None = None,
        ttl: float | str | None = None,
        message: str | None = None,
        labels: Mapping[str, str] | None = None,
        id: str | None = None,
        source: str | None = None,
        wait: float | None = None,
    ) -> Receipt:
        """Reports that a fault occurs, ends (`recover`), or happened with no end to follow (`once`)."""
        fault = {"node": node, "device": device, "code": code, "assertion": assertion, "time": time, "level": level}
        extras = {"ttl": ttl, "message": message, "labels": labels and dict(labels), "id": id, "source": source}
        return self.send(fault | extras, wait=wait)

    def register_node(
        self,
        node: str,
        devices: Sequence[str | int | Mapping[str, Any]] | None = None,
        *,
        rack: str | None = None,
        aliases: Sequence[str] | None = None,
        wait: float | None = None,
    ) -> Receipt:
        """Adds a node to the inventory, or changes it."""
        return self.send(
            {"type": "node", "node": node, "devices": devices, "rack": rack, "aliases": aliases}, wait=wait
        )

    def register_job(
        self, job: str, nodes: Mapping[str, Sequence[str | int]], *, wait: float | None = None, **settings: Any
    ) -> Receipt:
        """Registers a job or gives its new placement. `nodes` maps each node, in rank order, to its devices."""
        pods = [{"node": node, "devices": list(devices)} for node, devices in nodes.items()]
        return self.send({**settings, "type": "job", "job": job, "nodes": pods}, wait=wait)

    def end_job(self, job: str, *, attempt: int | None = None, wait: float | None = None) -> Receipt:
        return self.send({"type": "job_end", "job": job, "attempt": attempt}, wait=wait)

    def begin_campaign(
        self,
        kind: Literal["test", "rollout"],
        name: str,
        task: str,
        nodes: Sequence[str] | None = None,
        *,
        reason: str,
        wait: float | None = None,
        **fields: Any,
    ) -> Receipt:
        """`fields` are the order's others, such as `rack`, `max_out`, `pairs`, `reboot` and `expect`."""
        order = {"type": kind, "name": name, "task": task, "nodes": nodes, "reason": reason}
        return self.send(fields | order, wait=wait)

    def end_campaign(self, name: str, *, reason: str, wait: float | None = None) -> Receipt:
        return self.send({"type": "end_campaign", "name": name, "reason": reason}, wait=wait)

    def resume_campaign(self, name: str, *, reason: str, wait: float | None = None) -> Receipt:
        return self.send({"type": "resume_campaign", "name": name, "reason": reason}, wait=wait)

    def status(self) -> dict[str, Any]:
        return self.get("status", dict[str, Any])

    def cluster_status(self) -> ClusterStatus:
        """`status`, typed."""
        return self.get("status", ClusterStatus)

    def role(self) -> str:
        """The role of this client's token."""
        return self._typed(self.request("GET", "/v1/whoami")["role"], str)

    def repairs(self) -> list[RepairView]:
        """Those that are outstanding, in shadow mode too."""
        return self.get("repairs", Listing[RepairView]).items

    def power_cycles(self) -> list[RepairView]:
        """Those that are outstanding, in shadow mode too."""
        return self.get("power-cycles", Listing[RepairView]).items

    def checks(self) -> list[CheckView]:
        """Those that are outstanding, in shadow mode too."""
        return self.get("checks", Listing[CheckView]).items

    def inventory(self) -> list[InventoryView]:
        return self.get("inventory", Listing[InventoryView]).items

    def escalations(self) -> list[EscalationView]:
        return self.get("escalations", Listing[EscalationView]).items

    def incidents(self) -> list[IncidentView]:
        """Those that are open."""
        return self.get("incidents", Listing[IncidentView]).items

    def holds(self) -> list[HoldView]:
        return self.get("holds", Listing[HoldView]).items

    def silences(self) -> list[SilenceView]:
        return self.get("silences", Listing[SilenceView]).items

    def windows(self) -> list[WindowView]:
        return self.get("windows", Listing[WindowView]).items

    def campaigns(self) -> list[CampaignView]:
        """Those that have yet to finish."""
        return self.get("campaigns", Listing[CampaignView]).items

    def policy(self) -> PolicyView:
        return self.get("policy", PolicyView)

    def clusters(self) -> list[Cluster]:
        """Those that the token reaches."""
        return self.get("/v1/clusters", ClusterList).items

    def create_cluster(self) -> Cluster:
        """Creates this client's cluster, unless it exists."""
        return self._typed(self.request("PUT", "", repeatable=True), Cluster)

    def component_heartbeat(self, kind: ComponentKind, can: Iterable[Ability] | None = None) -> float:
        """Says that an `apply` or a pager is working, with no retry. Returns the seconds until the next is due."""
        params = {"can": as_text(can)}
        answer = self.request("POST", f"components/{kind}/heartbeat", params=params, repeatable=True, retry_for=0)
        return self._typed(answer["interval"], float)

    def nodes(self, action: str | None = None) -> list[NodeSummary]:
        return self.get("nodes", Listing[NodeSummary], action=action).items

    def node(self, name: str) -> NodeView:
        return self.get(f"nodes/{segment(name)}", NodeView)

    def orders(self, node: str) -> OrdersView:
        """The live repairs and the check that are outstanding for a node, as folded by now."""
        return self.get(f"nodes/{segment(node)}/orders", OrdersView)

    def heartbeat(self, node: str, can: Iterable[Ability] | None = None) -> OrdersView:
        """Says that the node is alive. The answer is that of `orders`, and may be a second old."""
        return self.post(f"nodes/{segment(node)}/heartbeat", OrdersView, params={"can": as_text(can)}, repeatable=True)

    def jobs(self) -> list[JobSummary]:
        return self.get("jobs", Listing[JobSummary]).items

    def job(self, name: str) -> JobView:
        return self.get(f"jobs/{segment(name)}", JobView)

    def decisions(
        self, after: int = 0, *, limit: int | None = None, wait: float | None = None, shadow: bool | None = False
    ) -> tuple[list[Decision], int]:
        """One page of decisions, and the cursor of the next. `shadow=None` gives live and shadow ones alike."""
        page = self.request("GET", "decisions", params={"after": after, "limit": limit, "wait": wait, "shadow": shadow})
        return page["items"], page["next"]

    def follow(self, after: int = 0, *, shadow: bool | None = False) -> Iterator[Decision]:
        """Every decision after the `seq` given, once and in order, for ever. It waits out any outage."""
        while True:
            params = {"after": after, "wait": _POLL_SECONDS, "shadow": shadow}
            page = self.request("GET", "decisions", params=params, retry_for=math.inf)
            yield from page["items"]
            after = page["next"]

    def get(self, path: str, kind: type[T], **params: object) -> T:
        """Any GET route, with its answer as `kind`. Paths are as in `request`."""
        return self._typed(self.request("GET", path, params=params), kind)

    def post(self, path: str, kind: type[T], json: object = None, **options: Any) -> T:
        """Any POST route, with its answer as `kind`. The options are those of `request`."""
        return self._typed(self.request("POST", path, json=json, **options), kind)

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: object = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool | None = None,
        retry_for: float | None = None,
    ) -> Any:
        """Any route, and its JSON answer. A path with no leading slash is under this cluster.

        A GET is retried after any failure. Other requests are too if they are `repeatable`, and otherwise only
        when they surely had no effect.
        """
        if json is not None:
            try:
                content = msgspec.json.encode(json)
            except UnicodeEncodeError as error:
                raise UserError(f"cannot send {error.object!a}: it is not valid text") from None
        response = self._transport.send(
            method,
            self._path(path),
            params=_given(params),
            content=content,
            headers={"Content-Type": "application/json", **(headers or {})},
            retry_for=self.retry_for if retry_for is None else retry_for,
            repeatable=method == "GET" if repeatable is None else repeatable,
        )
        try:
            return msgspec.json.decode(response.content) if response.content else None
        except msgspec.DecodeError:
            raise UserError(f"{self.url} did not answer in JSON; check FAULTLEDGER_URL") from None

    def download(self, path: str, *, params: Mapping[str, Any] | None = None) -> Iterator[bytes]:
        """The body of a GET, piece by piece."""
        response = self._transport.send(
            "GET",
            self._path(path),
            params=_given(params),
            content=None,
            headers={},
            retry_for=self.retry_for,
            repeatable=True,
            stream=True,
        )
        try:
            yield from response.iter_bytes()
        except httpx.RequestError as error:
            raise Unreachable(f"the answer from {self.url} was cut short: {error}") from None
        finally:
            response.close()

    def _path(self, path: str) -> str:
        return path if path.startswith("/") else f"/v1/clusters/{segment(self.cluster)}/{path}".rstrip("/")

    def _typed(self, answer: object, kind: type[T]) -> T:
        try:
            return msgspec.convert(answer, kind)
        except msgspec.ValidationError as error:
            raise UserError(f"{self.url} gave an answer that this client does not know: {error}") from None


def _given(params: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (params or {}).items() if value is not None}

"""An Ascend rank table (`hccl.json`), read as the `nodes` of a job."""

import json
import re
from collections.abc import Sequence
from typing import Any

from faultledger.errors import UserError
from faultledger.model import values
from faultledger.model.values import BadValue, read_at

MAX_BYTES = 256 * 2**20

_NODE_FIELDS = ("server_name", "server_id", "host_ip")
_POD_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_Pod = tuple[str, list[tuple[int, str]]]  # a node, and the rank and device of each process on it


def read_rank_table(data: bytes, name: str, nodes: Sequence[str] = ()) -> list[dict[str, Any]]:
    """`nodes` names the servers in rank order: version 2.0 has no names, and the others may have only addresses."""
    try:
        table = values.mapping(json.loads(data))
        if isinstance(table.get("data"), dict) and "hccl.json" in table["data"]:
            table = values.mapping(json.loads(str(table["data"]["hccl.json"])))  # the ConfigMap that holds it
        return _pods(table, nodes)
    except json.JSONDecodeError as error:
        raise UserError(f"{name}, line {error.lineno}: is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise UserError(f"{name}: is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{name}: {error}") from None


def _pods(table: Any, nodes: Sequence[str]) -> list[dict[str, Any]]:
    if str(status := table.get("status", "completed")).strip().lower() != "completed":
        raise ValueError(f"its status is {status!r}: wait until it is 'completed'")
    if "server_list" in table:
        pods = sorted(read_at("server_list", _servers, table["server_list"]), key=lambda pod: pod[1][0])
        _check_count(table, "server_count", len(table["server_list"]))
    elif "rank_list" in table:
        ranks = read_at("rank_list", _ranks, table["rank_list"])
        _check_count(table, "rank_count", len(ranks))
        pods = _shared_out(ranks, nodes)
    else:
        raise ValueError("has neither server_list nor rank_list; is it a rank table?")
    if nodes and len(nodes) != len(pods):
        raise ValueError(f"has {len(pods)} servers, and --nodes names {len(nodes)}")
    ids = {str(server.get("server_id")) for server in table.get("server_list", ())}
    if not nodes and (uid := next((node for node, _ in pods if node in ids and _POD_UID.fullmatch(node)), None)):
        raise ValueError(f"server {uid} has only a pod's UID, and no host_ip: name the nodes with --nodes")
    _check_order(pods)
    names = nodes or [node for node, _ in pods]
    return [{"node": node, "devices": [device for _, device in pod[1]]} for node, pod in zip(names, pods, strict=True)]


def _rank(value: object) -> tuple[int, str]:
    item = values.mapping(value)
    rank = read_at("rank_id", values.integer(0), item.get("rank_id"))
    return rank, read_at("device_id", values.name, item.get("device_id"))


def _ranks(value: object) -> list[tuple[int, str]]:
    return sorted(values.list_of(_rank, 2_000_000, least=1)(value))


def _server(value: object) -> _Pod:
    server = values.mapping(value)
    if not (given := [field for field in _NODE_FIELDS if server.get(field) not in (None, "")]):
        raise ValueError(f"has none of {', '.join(_NODE_FIELDS)}")
    # From MindCluster v26 on, server_id is the pod's UID, which no fault names.
    field = min(given, key=lambda field: field == "server_id" and bool(_POD_UID.fullmatch(str(server[field]))))
    return read_at(field, values.name, server[field]), read_at("device", _ranks, server.get("device"))


def _servers(value: object) -> list[_Pod]:
    """Pods that follow each other on one server are that node's one share of the job."""
    merged: dict[str, list[tuple[int, str]]] = {}
    for node, ranks in values.list_of(_server, 200_000, least=1)(value):
        merged.setdefault(node, []).extend(ranks)
    return [(node, sorted(ranks)) for node, ranks in merged.items()]


def _check_count(table: Any, field: str, listed: int) -> None:
    if field in table and (count := read_at(field, values.integer(0), table[field])) != listed:
        raise BadValue(f"is {count}, but {listed} are listed", (field,))


def _shared_out(ranks: list[tuple[int, str]], nodes: Sequence[str]) -> list[_Pod]:
    if not nodes:
        raise ValueError("a version 2.0 table names no servers: give them in rank order with --nodes")
    size, left = divmod(len(ranks), len(nodes))
    if left:
        raise ValueError(f"its {len(ranks)} ranks cannot be shared evenly among the {len(nodes)} of --nodes")
    return [(node, ranks[index * size : (index + 1) * size]) for index, node in enumerate(nodes)]


def _check_order(pods: list[_Pod]) -> None:
    """A job's ranks are numbered by their place, so any other numbering would blame the wrong rank."""
    listed = ((node, rank) for node, ranks in pods for rank, _ in ranks)
    for expected, (node, rank) in enumerate(listed):
        if rank != expected:
            raise ValueError(
                f"{node} has rank {rank} where {expected} is due: ranks must run from 0, server by server, each once"
            )

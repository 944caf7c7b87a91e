import json

import pytest

from faultledger.errors import UserError
from faultledger.formats.mindcluster.job_labels import CODE_FILTER, LEVEL_FILTER, job_settings
from faultledger.formats.mindcluster.rank_table import read_rank_table
from tests.formats.reading import CASES


def server(name, *devices_and_ranks, **more):
    return {
        "server_id": name,
        "device": [{"device_id": str(d), "rank_id": str(r)} for d, r in devices_and_ranks],
        **more,
    }


def read(table, nodes=()):
    pods = read_rank_table(json.dumps(table).encode(), "hccl.json", nodes)
    return [(pod["node"], pod["devices"]) for pod in pods]


TABLE = {
    "status": "completed",
    "version": "1.0",
    "server_count": "2",
    "server_list": [server("192.0.2.2", (0, 3), (4, 2), server_name="npu-b"), server("192.0.2.1", (0, 0), (1, 1))],
}
TABLE_2 = {"version": "2.0", "rank_count": 4, "rank_list": [{"rank_id": r, "device_id": r % 2} for r in (3, 2, 1, 0)]}


def test_pods_and_devices_come_in_rank_order_whatever_the_files_order():
    assert read(TABLE) == [("192.0.2.1", ["0", "1"]), ("npu-b", ["4", "0"])]
    assert read({"kind": "ConfigMap", "data": {"hccl.json": json.dumps(TABLE)}}) == read(TABLE)
    assert read_rank_table(json.dumps(TABLE).encode("utf-16"), "t") == read_rank_table(json.dumps(TABLE).encode(), "t")


def test_nodes_can_be_named_in_rank_order():
    assert read(TABLE, ["a", "b"]) == [("a", ["0", "1"]), ("b", ["4", "0"])]
    assert read(TABLE_2, ["a", "b"]) == [("a", ["0", "1"]), ("b", ["0", "1"])]


UIDS = [f"3f2a9c1e-7b1d-4c55-9a10-0d6c2f1b7e4{n}" for n in range(2)]


def test_a_server_id_that_is_a_pods_uid_gives_way_to_the_hosts_address():
    table = json.loads((CASES / "files" / "rank-table-pod-uid.json").read_text())
    assert read(table) == [("192.0.2.5", ["0"])]
    on_one_host = [server(uid, (rank, rank), host_ip="192.0.2.5") for rank, uid in enumerate(UIDS)]
    assert read({"server_list": on_one_host}) == [("192.0.2.5", ["0", "1"])]
    assert read({"server_list": [server("npu-a", (0, 0), host_ip="192.0.2.5")]}) == [("npu-a", ["0"])]
    assert read({"server_list": [server(UIDS[0], (0, 0))]}, ["a"]) == [("a", ["0"])]


def test_two_pods_on_one_server_are_one_share():
    assert read({"server_list": [server("a", (0, 0)), server("a", (1, 1))]}) == [("a", ["0", "1"])]


@pytest.mark.parametrize(
    ("table", "nodes", "cause"),
    [
        ({"status": "initializing"}, (), "initializing"),
        ({}, (), "is it a rank table"),
        ([], (), "expected an object"),
        (TABLE | {"server_count": "3"}, (), "server_count: is 3, but 2"),
        (TABLE, ["a"], "has 2 servers"),
        (TABLE_2, (), "--nodes"),
        ({"server_list": [server(UIDS[0], (0, 0))]}, (), "pod's UID.*--nodes"),
        (TABLE_2, ["a", "b", "c"], "evenly"),
        ({"server_list": [server("a")]}, (), r"server_list\[0\].device: is empty"),
        ({"server_list": [server("a", (0, "x"))]}, (), r"device\[0\].rank_id"),
        ({"server_list": [server("a", (0, 0), (1, 2)), server("b", (0, 1), (1, 3))]}, (), "rank 2 where 1 is due"),
        ({"server_list": [server("a", (0, 0)), server("b", (0, 0))]}, (), "rank 0 where 1 is due"),
    ],
)
def test_a_table_that_would_misnumber_ranks_is_refused(table, nodes, cause):
    with pytest.raises(UserError, match=cause):
        read(table, nodes)


@pytest.mark.parametrize(
    ("text", "windows", "noted"),
    [
        ("80C98009:30,80CB8009", {"80C98009": 30, "80CB8009": 60}, 0),
        (" A \uff1a 5 \uff0c,B:0,", {"A": 5, "B": 0}, 0),
        ("[0x00f1fef5,155913,L2,na]:90,A", {"[0x00f1fef5,155913,L2,na]": 90, "A": 60}, 0),
        ("A:1,A:86400", {"A": 86400}, 0),
        ("A:86401,B:-1,C:1.5,D:5:6,E:x", dict.fromkeys("ABCDE", 60), 5),
    ],
)
def test_the_filter_grammar(text, windows, noted):
    settings, notes = job_settings({CODE_FILTER: text}, complete=False)
    assert settings == {"filters": {"codes": windows, "levels": {}}}
    assert len(notes) == noted


def test_labels_become_settings():
    labels = {
        "recover-strategy": "dump,retry, recovr",
        "fault-scheduling": "grace",
        "pod-rescheduling": "on",
        "fault-retry-times": "7",
        "subHealthyStrategy": "hotSwitch",
        "wait-reschedule-timeout": "29",
        LEVEL_FILTER: "RestartRequestFault:20,ResetFault,Bogus:1",
        "app": "llm",
    }
    settings, notes = job_settings(labels, complete=True)
    assert settings == {
        "strategies": ["retry", "dump"],
        "reschedule": "pod",
        "sub_health": "hotSwitch",
        "crash_retries": 7,
        "wait_reschedule": 270,
        "filters": {"codes": {}, "levels": {"RestartRequest": 20, "SeparateNPU": 60}},
    }
    assert len(notes) == 3
    assert all(word in " ".join(notes) for word in ("did you mean 'recover'", "'29'", "'Bogus'"))


def test_a_missing_label_has_clusterds_meaning_only_in_a_whole_manifest():
    assert job_settings({}, complete=True)[0] == {"reschedule": "off", "crash_retries": 0}
    assert job_settings({}, complete=False) == ({}, [])


def test_recovery_that_is_switched_off_has_no_strategies():
    settings, notes = job_settings({"recover-strategy": "retry", "process-recover-enable": "off"}, complete=False)
    assert settings == {}
    assert "process-recover-enable" in notes[0]

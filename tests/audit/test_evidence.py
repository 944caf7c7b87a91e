import json

import pytest

from tests.audit.histories import DATABASE_ONLY, REST_ONLY, report


def listing(serial, driver):
    devices = [{"id": "0", "serial": "S-0"}, {"id": "1", "serial": serial, "aliases": ["0000:3b:00.0"]}]
    return {"type": "node", "node": "Gpu-1", "aliases": ["g1.example"], "devices": devices, "driver": driver}


@pytest.fixture
def replaced(cluster):
    """A GPU has failed, its repair too, and a new one has failed in its slot."""
    cluster.post(listing("S-old", "550.1") | {"checks": True}, {"type": "node", "node": "other", "driver": "1"})
    cluster.post(report("g1.example", "xid-79", "once", device="3b:00", message="fell off\n\x1b[2Jthe bus"))
    cluster.post({"type": "repair", "node": "gpu-1", "ok": False, "message": "7 of 8 GPUs"}, report("other", "xid-54"))
    cluster.post({"type": "retire", "node": "gpu-1", "device": "1", "reason": "RMA 4711"})
    cluster.post({"type": "check", "node": "gpu-1", "ok": True, "message": "all passed"})
    labels = {"watts": "0", "counter.ecc_uncorrected": "3"}
    cluster.post(listing("S-new", "570.2"), report("gpu-1", "xid-54", device="1", labels=labels))
    return cluster


def faults(evidence):
    return [(fault["code"], fault["serial"], fault["driver"]) for fault in evidence["faults"]]


def test_each_fault_keeps_its_serial_after_the_part_and_the_node_are_retired(replaced):
    replaced.post({"type": "retire", "node": "gpu-1", "reason": "sold"})
    found = replaced.get("/nodes/G1.example/evidence")
    assert found["node"] == "Gpu-1"
    assert faults(found) == [("xid-79", "S-old", "550.1"), ("xid-54", "S-new", "570.2")]
    assert [(part["serial"], part["left_by"]) for part in found["parts"]] == [
        (serial, "retired") for serial in ("S-0", "S-old", "S-new")
    ]
    assert [(step["step"], step["outcome"]) for step in found["repairs"]][:2] == [
        ("reboot", "failed"),
        ("escalate", "lifted"),
    ]
    assert [(result["ok"], result["text"]) for result in found["results"]] == [
        (False, "7 of 8 GPUs"),
        (True, "all passed"),
    ]
    recent = replaced.get("/nodes/gpu-1/evidence", since=found["faults"][1]["opened_at"])
    assert faults(recent) == faults(found)[1:] and recent["parts"] == found["parts"]


def test_a_part_that_is_swapped_with_no_order(cluster):
    bare = {"type": "node", "node": "gpu-1", "devices": ["0", "1"]}
    cluster.post(listing("S-old", "550.1"), bare, listing("S-new", "550.1"), bare | {"devices": ["1"]})
    parts = cluster.get("/nodes/gpu-1/evidence")["parts"]
    assert [(p["serial"], p["left_by"]) for p in parts] == [("S-0", "unlisted"), ("S-old", "replaced"), ("S-new", None)]


def test_an_agent_that_finds_fewer_gpus_moves_no_part(cluster):
    fewer = {"type": "node", "node": "gpu-1", "checks": True, "devices": [{"id": "0", "serial": "S-1"}]}
    cluster.post(listing("S-1", "550.1"), fewer)
    parts = cluster.get("/nodes/gpu-1/evidence")["parts"]
    assert [(part["device"], part["serial"], part["left_by"]) for part in parts] == [
        ("0", "S-0", None),
        ("1", "S-1", None),
    ]


def test_an_alias_that_has_moved_does_not_mix_two_nodes(cluster):
    cluster.post(listing("S-first", "1"), listing("S-second", "2") | {"node": "gpu-2"})
    cluster.post(report("g1.example", "xid-54", device="1"))
    for name, serial, count in (("gpu-1", "S-first", 0), ("gpu-2", "S-second", 1), ("g1.example", "S-second", 1)):
        found = cluster.get(f"/nodes/{name}/evidence")
        assert ([part["serial"] for part in found["parts"]], len(found["faults"])) == (["S-0", serial], count)


@pytest.mark.parametrize("env", [REST_ONLY, DATABASE_ONLY], ids=["rest", "database"])
def test_the_command_writes_one_file(replaced, tmp_path, env):
    assert "Wrote Gpu-1-evidence.txt" in replaced.run("evidence", "gpu-1", env=env, cwd=tmp_path).stdout
    text = (tmp_path / "Gpu-1-evidence.txt").read_text()
    for fact in ("serial S-old, driver 550.1", "    fell off\n", "7 of 8 GPUs", "RMA 4711", "all passed", "watts=0"):
        assert fact in text
    assert "    watts=0\n    error counters: ecc_uncorrected=3\n" in text
    assert "\x1b" not in text
    refused = replaced.run("evidence", "gpu-2", tmp_path / "none.txt", env=env, check=False)
    assert "nothing is known of a node" in refused.stderr and not (tmp_path / "none.txt").exists()


@pytest.mark.parametrize("env", [REST_ONLY, DATABASE_ONLY], ids=["rest", "database"])
def test_a_node_that_is_still_out_has_every_cause_and_the_present_one(cluster, env):
    cluster.post(report("n1", "xid-79", "once"), report("n1", "psu", level="SeparateNPU"))
    cluster.post({"type": "repair", "node": "n1", "ok": True})
    [outage] = cluster.get("/nodes/n1/evidence")["outages"]
    assert (outage["causes"], outage["ending"], outage["present"]) == (
        ["xid-79", "psu"],
        None,
        ["psu: must be out of service until it is fixed"],
    )
    cluster.post({"type": "hold", "node": "n1", "reason": "RMA"}, report("n1", "psu", "recover"))
    text = cluster.run("evidence", "n1", "-", env=env).stdout
    assert "still out\n    causes: xid-79, psu, hold\n" in text and "    now: hold '" in text


def test_a_nodes_name_is_no_path(cluster, tmp_path):
    cluster.post(report("../a b", "xid-54"))
    cluster.run("evidence", "../a b", "--json", cwd=tmp_path)
    assert json.loads((tmp_path / "_._a_b-evidence.json").read_text())["node"] == "../a b"


def test_after_an_archive_it_gives_what_is_left_and_says_so(replaced, tmp_path):
    now = replaced.get("/review")["until"]
    replaced.post(report("gpu-1", "xid-48", device="1"))
    replaced.run("archive", "--before", now, "--to", tmp_path)
    found = replaced.get("/nodes/g1.example/evidence")
    assert faults(found) == [("xid-79", "S-old", "550.1"), ("xid-54", "S-new", "570.2"), ("xid-48", "S-new", "570.2")]
    assert [each["text"] for each in found["orders"]] == ["RMA 4711"] and found["faults"][0]["message"] is None
    assert found["repairs"][0]["message"] == "7 of 8 GPUs"
    assert "The log is archived up to" in replaced.run("evidence", "gpu-1", "-").stdout


def test_an_order_by_an_alias_stays_with_the_node_that_had_the_alias(cluster):
    cluster.post({"type": "node", "node": "c", "aliases": ["x"]}, {"type": "hold", "node": "x", "reason": "RMA"})
    cluster.post({"type": "node", "node": "c", "aliases": []}, {"type": "node", "node": "d", "aliases": ["x"]})
    orders = {node: [each["text"] for each in cluster.get(f"/nodes/{node}/evidence")["orders"]] for node in "cd"}
    assert orders == {"c": ["RMA"], "d": []}

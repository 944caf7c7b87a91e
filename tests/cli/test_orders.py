import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import eventually, run_cli

WHY = ("--reason", "new fans", "--wait", "60")


def outcome(done):
    return [(each["action"], each["node"], each["device"]) for each in json.loads(done.stdout)["decisions"]]


def test_a_host_list_is_held_and_unheld_by_name(cluster):
    done = cluster.run(
        "hold", "gpu-[009-010]", "--action=isolate", "--name=rma", "--on-behalf-of=ops", "--for=2h", *WHY
    )
    assert [line.split()[3:5] for line in done.stdout.splitlines()[1:]] == [
        ["isolate", f"gpu-0{n}"] for n in ("09", "10")
    ]
    held = cluster.get("/holds")["items"][0]
    assert (held["name"], held["reason"], held["on_behalf_of"], bool(held["until"])) == ("rma", "new fans", "ops", True)

    done = cluster.run("unhold", "gpu-[009-010]", *WHY, check=False)
    assert done.returncode == 1 and "no hold was lifted" in done.stderr and "rma" in done.stdout
    assert outcome(cluster.run("unhold", "gpu-010", "--name=rma", "--json", *WHY)) == [("release", "gpu-010", None)]


def test_the_commands_that_a_replacing_hold_prints_restore_what_was_lost(cluster):
    cluster.run("hold", "k[1-2]", "--action=isolate", "--on-behalf-of=ops", "--reason", "Bob's RMA; $HOME")
    cluster.run("hold", "k3", "--for=2d", "--reason", "it's\ntwo lines")
    before = cluster.get("/holds")["items"]
    warning = cluster.run("hold", "k[1-3]", "--for=1h", "--reason=quick").stderr
    commands = [line for line in warning.splitlines() if line.startswith("  faultledger hold ")]
    assert len(commands) == 2
    for command in commands:
        words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")
        assert cluster.run(*words[1:-1]).stderr == ""

    holds = cluster.get("/holds")["items"]
    restored = [each for each in holds if each["reason"] != "quick"]
    assert len(holds) == 6
    for field in ("node", "action", "reason", "on_behalf_of"):
        assert [each[field] for each in restored] == [each[field] for each in before]
    ends = [datetime.fromisoformat(each[2]["until"]) for each in (restored, before)]
    assert restored[0]["until"] is None and abs(ends[0] - ends[1]) < timedelta(minutes=5)


def test_a_timed_hold_or_silence_says_when_it_ends(cluster):
    said = re.match(r"Logged 1 hold for 2s, until (.*Z) ", cluster.run("hold", "n1", "--for=2", *WHY).stdout)
    assert said and abs(datetime.fromisoformat(said[1]) - datetime.now(UTC)) < timedelta(minutes=5)
    done = cluster.run("silence", "n1", "--from=2090-03-14T06:00Z", "--for=90m", *WHY)
    assert " for 1h 30m, until 2090-03-14 07:30:00Z " in done.stdout


def test_a_release_says_which_holds_remain_and_retire_forgets_them(cluster):
    cluster.post({"node": "a", "device": "1", "code": "xid-54"})
    assert outcome(cluster.run("hold", "a", "--device=[0-1]", "--json", *WHY)) == [("cordon", "a", "0")]
    done = cluster.run("release", "a", *WHY)
    assert "cordon" in done.stdout.splitlines()[1] and "Still held" in done.stdout
    assert outcome(cluster.run("retire", "a", "--json", *WHY)) == [("release", "a", "0"), ("release", "a", "1")]


def test_a_check_follows_a_release_or_a_retirement_unless_it_is_forced(cluster):
    awaited = "Must pass a check before returning to service: a\n"
    cluster.post({"type": "node", "node": "a", "aliases": ["a.site"], "devices": ["0"], "checks": True})
    cluster.post(*({"node": node, "code": "xid-54"} for node in "ab"))
    done = cluster.run("release", "a.site", "b", *WHY).stdout
    assert awaited in done and "--force" in done
    assert [cluster.get(f"/nodes/{node}")["node_action"] for node in "ab"] == ["cordon", "release"]
    assert "Must pass" not in cluster.run("release", "a", "--force", *WHY).stdout
    assert cluster.get("/nodes/a")["node_action"] == "release"
    assert awaited in cluster.run("retire", "a", "--device=0", *WHY).stdout


def test_closing_an_incident_names_the_nodes_that_are_still_silent(service):
    cluster = service.cluster(policy={"guard": None, "incidents": {"gather": "1s"}})
    cluster.post(*({"type": "node", "node": f"n{n}", "rack": f"r{n // 4}"} for n in range(40)))
    cluster.post(*({"node": f"n{n}", "code": "node-silent", "level": "PreSeparateNPU"} for n in range(3)))
    eventually(lambda: cluster.get("/incidents")["items"])
    warning = cluster.run("incidents", 1, "--close", *WHY).stderr
    assert "still silent, and out of service until their agents send heartbeats again: n[0-2]" in warning


def test_holding_a_name_that_the_inventory_lacks_gives_a_warning(cluster):
    cluster.post({"type": "node", "node": "gpu-017", "aliases": ["gpu-017.example"]})
    done = cluster.run("hold", "gpu-17", "gpu-017.example", *WHY)
    assert done.stderr == "faultledger: held, but not in the inventory: gpu-17\n"


@pytest.mark.parametrize("name", ["rack 1/n 2", "a,b", "n[1]", "[odd"])
def test_a_node_whose_name_looks_like_a_host_list_takes_orders(cluster, name):
    cluster.post({"type": "node", "node": name}, {"node": name, "code": "xid-54"})
    assert json.loads(cluster.run("nodes", name, "--json").stdout)["node_action"] == "isolate"
    assert outcome(cluster.run("release", name, "--json", *WHY)) == [("release", name, None)]
    held = outcome(cluster.run("hold", name, "m[1-2]", "--json", *WHY))
    assert held == [("cordon", node, None) for node in (name, "m1", "m2")]
    assert outcome(cluster.run("unhold", name, "--json", *WHY)) == [("release", name, None)]
    cluster.run("silence", name, "--for=1h", *WHY)
    assert cluster.post({"node": name, "code": "xid-54"})["decisions"] == []
    assert outcome(cluster.run("unsilence", name, "--json", *WHY)) == [("isolate", name, None)]


@pytest.mark.parametrize("order", ["unhold", "release", "retire"])
def test_an_order_that_undoes_warns_of_an_unknown_name(cluster, order):
    cluster.post({"type": "node", "node": "gpu-017", "aliases": ["gpu-017.example"]})
    done = cluster.run(order, "GPU-017", "gpu-017.example", "gpu-17", *WHY)
    assert done.stderr == "faultledger: check the spelling: nothing is known of gpu-17\n"


def test_a_silence_of_a_host_list_ends_by_node_or_by_name(cluster):
    cluster.run("silence", "n[1-3]", "--code=xid-*", "--for=1h", "--name=firmware", *WHY)
    assert cluster.post(*({"node": f"n{n}", "code": "xid-54"} for n in (1, 2, 3)))["decisions"] == []
    assert "node=n2 code=xid-*" in cluster.run("status").stdout

    assert "did you mean 'firmware'" in cluster.run("unsilence", "firmwar", *WHY, check=False).stderr
    assert outcome(cluster.run("unsilence", "n[2]", "--json", *WHY)) == [("isolate", "n2", None)]
    assert [node for _, node, _ in outcome(cluster.run("unsilence", "firmware", "--json", *WHY))] == ["n1", "n3"]


def test_a_silence_takes_a_list_of_devices_unless_a_device_has_that_name(cluster):
    cluster.post(*({"type": "node", "node": node, "devices": ["0", "1", "2", "port[0]"]} for node in "ab"))

    def silenced(*words):
        assert cluster.run("silence", *words, "--for=1h", "--name=fw", *WHY).stderr == ""
        found = [(each["name"], each["device"]) for each in cluster.get("/silences")["items"]]
        cluster.run("unsilence", "fw", *WHY)
        assert cluster.get("/silences")["items"] == []
        return found

    assert silenced("a,b", "--device=[0-1]") == [(f"fw/{node}/{each}", each) for node in "ab" for each in "01"]
    assert silenced("--device=0,2") == [("fw/0", "0"), ("fw/2", "2")]
    assert silenced("a", "--device=port[0]") == [("fw", "port[0]")]
    assert silenced("unlisted", "--device=GPU 0") == [("fw", "GPU 0")]
    for name in ("gpu[0]", "nic[a]", "nic[*]", "x,y"):
        assert silenced("unlisted", f"--device={name}") == [("fw", name)]
    cluster.post({"type": "node", "node": "c", "devices": ["ib0", "ib1"]})
    assert silenced("c", "--device=ib[0-1]") == [("fw/ib0", "ib0"), ("fw/ib1", "ib1")]
    assert "nothing is known of device 9" in cluster.run("silence", "a", "--device=9", "--for=1h", *WHY).stderr


def test_a_silence_that_is_already_over_is_warned_of(cluster):
    over = cluster.run("silence", "n1", "--from=2020-03-14T06:00Z", "--for=2h", *WHY)
    assert "that silence ended at 2020-03-14 08:00:00Z, and hides nothing" in over.stderr
    assert [each["action"] for each in cluster.post({"node": "n1", "code": "xid-54"})["decisions"]] == ["isolate"]
    begun = cluster.run("silence", "n2", "--from=2020-03-14T06:00Z", "--for=30000d", "--code=xdi-79", *WHY).stderr
    assert "has passed: it takes effect only now" in begun and "code xdi-79 (did you mean 'xid-79'?)" in begun


def test_a_list_longer_than_a_batch_is_sent_whole(cluster):
    assert len(outcome(cluster.run("hold", "n[1-10001]", "--json", *WHY))) == 10_001


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("hold n[1-9999999]", "the limit is 100,000"),
        ("hold n[1-50000] --device [0-7]", "400,000 targets"),
        ("hold a --device [0-99999]", "the limit is 1,024"),
        ("silence --device [0-99999] --for 1h", "the limit is 1,024"),
        ("window book n[1-20000] --for 1h", "20,000 nodes that the cluster does not know"),
        ("release gpu-*", "is a pattern"),
        ("retire a --device=", "--device is empty"),
        ("hold a --for soon", "for: 'soon' is not a duration"),
        ("hold a --action isolat", "did you mean 'isolate'"),
        ("silence --for 1h", "say what to silence"),
        ("silence a --code= --for 1h", "--code is empty"),
    ],
)
def test_a_bad_order_is_refused_and_logs_nothing(cluster, words, cause):
    position = cluster.get("/status")["position"]
    done = cluster.run(*words.split(), *WHY, check=False)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert cluster.get("/status")["position"] == position


def test_an_order_needs_a_reason_a_service_and_an_operator(cluster):
    assert "--reason" in run_cli("hold", "a", check=False).stderr
    assert "faultledger up" in run_cli("hold", "a", *WHY, check=False).stderr
    done = cluster.run(
        "hold", "a", *WHY, env={"FAULTLEDGER_TOKEN": cluster.service.new_token("scheduler")}, check=False
    )
    assert done.returncode == 1 and "scheduler" in done.stderr


def test_with_no_worker_an_order_is_logged_and_says_so(make_stack):
    done = make_stack(workers=0).run("hold", "a", "--reason=fans", "--wait=0.2")
    assert "Logged 1 hold" in done.stdout and "No decision" not in done.stdout
    assert "not folded" in done.stderr


@pytest.mark.parametrize("name", ["GPU 0", "port[1]", "a,b"])
def test_a_device_whose_name_looks_like_a_list_takes_orders(cluster, name):
    cluster.post({"type": "node", "node": "n", "devices": [name, "1", "2"]})
    for order, action in (("hold", "cordon"), ("unhold", "release")):
        done = cluster.run(order, "n", "--device", name, "--device", "[1-2]", "--json", *WHY)
        assert outcome(done) == [(action, "n", device) for device in (name, "1", "2")]


def test_retire_says_when_it_removes_a_whole_node_or_leaves_one_escalated(cluster):
    cluster.post({"type": "node", "node": "a", "devices": ["0"]}, {"node": "a", "code": "xid-64"})
    device, whole = (cluster.run("retire", "a", *flags, *WHY).stdout for flags in (["--device=0"], []))
    assert "Still escalated" in device and "Retired whole" not in device
    assert "Retired whole" in whole and "Still escalated" not in whole

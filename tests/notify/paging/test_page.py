"""`faultledger page` beside a real service."""

import json

import pytest

from tests.support.entries import NODES, fault, recovery
from tests.support.receivers import QUICK, MailServer, Receiver, nothing_else_comes
from tests.support.waiting import eventually

LEAF = NODES[:32]
FOR_A_PERSON = "ManuallySeparateNPU"


@pytest.fixture
def page(spawn, receiver, tmp_path):
    def start(cluster, *options, to=None):
        state = tmp_path / "page.json"
        targets = [f"--to={url}" for url in to or [receiver.url]]
        pager = spawn(cluster, "page", *targets, "--state", state, *QUICK, *options)
        eventually(lambda: "paging target" in pager.log() and json.loads(state.read_text())["seq"] is not None)
        return pager

    return start


def release(node):
    return {"type": "release", "node": node, "reason": "mended"}


def two_leaves(cluster, gather="3s"):
    cluster.put_policy({"incidents": {"gather": gather}})
    cluster.post(
        *({"type": "node", "node": n, "domains": {"leaf": f"leaf{i // 32}"}} for i, n in enumerate(NODES[:64]))
    )
    cluster.post({"type": "job", "job": "llm-7", "nodes": [{"node": node} for node in LEAF]})


def actions(cluster):
    return [decision["action"] for decision in cluster.decisions()]


@pytest.mark.slow
def test_a_leaf_is_two_messages_though_the_guard_trips_before_it_opens_and_clears_before_it_closes(
    cluster, page, receiver
):
    two_leaves(cluster)
    pager = page(cluster, "--console", "https://faults.example/")
    cluster.post(*map(fault, LEAF))

    opening = receiver.message(1)
    assert opening.startswith(f"{cluster.name}: Incident 1: broken on 32 nodes of leaf=leaf0 at once (and 1 more)\n")
    for line in ("Nodes (32): gpu-[0001-0032]", "Jobs: llm-7", "The guard keeps", "Nodes (25): gpu-[0008-0032]"):
        assert f"\n{line}" in opening
    assert f"faultledger incidents 1 --close --reason WHY --cluster {cluster.name}\n" in opening
    assert f"\nConsole: https://faults.example/console#/{cluster.name}/incident/1\n" in opening

    cluster.post(*map(recovery, LEAF[4:]))
    assert "guard_cleared" in actions(cluster)
    pager.restart()
    nothing_else_comes(cluster, receiver, 1)
    cluster.post(*map(recovery, LEAF[:4]))
    closing = receiver.message(3)
    assert "Resolved: Incident 1: broken on 32 nodes of leaf=leaf0" in closing
    assert "Jobs: llm-7" in closing and "Resolved: The guard" in closing and "Next:" not in closing
    assert [message["type"] for message in receiver.received] == ["failure", "warning", "success"]


def test_a_burst_of_escalations_is_one_message_and_each_is_resolved(cluster, page, receiver):
    cluster.post(fault("gpu-0009", FOR_A_PERSON))
    page(cluster)
    first = receiver.message(1)
    assert "gpu-0009 needs a person" in first and "faultledger release gpu-0009 --reason WHY" in first
    assert "must then pass" in first and "--force" not in first
    assert f"/console#/{cluster.name}/node/gpu-0009" in first

    cluster.post({"type": "job", "job": "llm-7", "nodes": [{"node": NODES[1]}]})
    cluster.post(*(fault(node, FOR_A_PERSON) for node in NODES[:5]))
    assert "Nodes (5): gpu-[0001-0005]\nJobs: llm-7" in receiver.message(2)
    cluster.post(*map(release, NODES[:2]))
    assert "Nodes (2): gpu-[0001-0002]" in receiver.message(3)
    assert receiver.titles()[1:] == ["5 nodes need a person", "Resolved: 2 nodes need a person"]


@pytest.mark.slow
def test_overdue_nodes_and_failed_jobs_are_told_and_resolved(cluster, page, receiver):
    cluster.put_policy({"checks": {"overdue_after": "1s"}})
    page(cluster)
    cluster.post({"type": "node", "node": "a", "checks": True}, fault("a"))
    assert "nothing has been bringing it back" in receiver.message(1)
    cluster.post(release("a"), {"type": "check", "node": "a", "ok": True})
    receiver.message(2)

    cluster.put_policy({})
    job = {"type": "job", "job": "llm-7", "reschedule": "off", "nodes": [{"node": "b"}], "attempt": 1}
    cluster.post(job, fault("b"), {"type": "job_end", "job": "llm-7"})
    assert "rescheduling is off" in receiver.message(3)
    assert f"/console#/{cluster.name}/job/llm-7" in receiver.message(3)
    cluster.post(job | {"nodes": [{"node": "c"}], "attempt": 2})
    assert "it runs again" in receiver.message(4)
    told = ["a is overdue", "Resolved: a is overdue", "Job llm-7 has failed", "Resolved: Job llm-7 has failed"]
    assert receiver.titles() == told


@pytest.mark.slow
def test_nothing_pages_in_shadow_and_what_still_holds_is_told_on_going_live(cluster, page, receiver):
    cluster.put_policy({"shadow": True, "guard": {"max_nodes": 2}})
    pager = page(cluster)
    cluster.post({"type": "job", "job": "j", "reschedule": "off", "nodes": [{"node": "b"}]})
    cluster.post(fault("a", FOR_A_PERSON), fault("b"), fault("c"))
    assert {"escalate", "guard_tripped", "job_failed"} <= set(actions(cluster))
    pager.restart()
    eventually(lambda: pager.log().count("in which nothing pages") == 2)
    cluster.post(recovery("b"), recovery("c"), {"type": "job_end", "job": "j"})
    cluster.put_policy({"shadow": False})
    receiver.message(1)
    assert receiver.titles() == ["a needs a person"]


@pytest.mark.slow
def test_restarts_lose_and_double_nothing(cluster, page, receiver):
    two_leaves(cluster, gather="1s")
    pager = page(cluster)
    pager.kill()
    cluster.post(*map(fault, LEAF))
    eventually(lambda: "incident_opened" in actions(cluster))
    cluster.post(*map(recovery, LEAF))

    receiver.status = 503
    pager.start()
    eventually(lambda: receiver.requests)
    pager.kill()  # with the message in its outbox
    receiver.status, receiver.requests = 200, 0
    receiver.answering.clear()
    pager.start()
    eventually(lambda: receiver.requests)
    pager.ask_to_stop()  # in the middle of a delivery
    receiver.answering.set()
    eventually(lambda: not pager.alive)
    pager.start()

    assert "Resolved: Incident 1: broken on 32 nodes of leaf=leaf0" in receiver.message(1)
    nothing_else_comes(cluster, receiver, 1)


@pytest.mark.slow
def test_dead_targets_hold_up_no_other_are_told_of_and_catch_up(cluster, page, receiver):
    with Receiver() as refusing, Receiver() as hanging:
        refusing.status = 500
        hanging.answering.clear()
        pager = page(cluster, "--patience", "0.3s", to=[hanging.url + "?rto=300", refusing.url, receiver.url])
        cluster.post(fault("a", FOR_A_PERSON))
        assert "target 2 (JSON) takes no messages" in receiver.message(2)
        assert not refusing.received and not hanging.received

        refusing.status = 200
        hanging.answering.set()
        assert "Resolved: Problem: target 2" in receiver.message(3)
        eventually(lambda: refusing.received == hanging.received == receiver.received)
    assert "error=500" in pager.log()
    assert "s3cr3t" not in pager.log() + json.dumps(receiver.received)


@pytest.mark.slow
def test_a_closed_mailbox_of_the_only_target_is_told_of_to_the_others(cluster, page):
    with MailServer() as server:
        server.closed = {"left@site.example"}
        pager = page(cluster, "--patience", "0.3s", to=[f"{server.url}&to=left@site.example,sre@site.example"])
        cluster.post(fault("a", FOR_A_PERSON))
        eventually(lambda: len(server.titles("sre@site.example")) == 2)
        pager.restart()
        server.closed = set()
        eventually(lambda: len(server.titles("left@site.example")) == 3)
        eventually(lambda: server.titles("sre@site.example") == server.titles("left@site.example"))
    first, trouble, relief = server.titles("sre@site.example")
    assert first == "a needs a person" and relief == f"Resolved: {trouble}"
    assert trouble.startswith("Problem: target 1 (E-Mail) does not reach left(at)site.example")


@pytest.mark.slow
def test_a_dead_apply_is_paged_and_a_pager_counts_only_while_it_reaches_someone(make_stack, page, receiver):
    cluster = make_stack(env={"FAULTLEDGER_SILENT_AFTER": "3s"}).cluster()

    def problems():
        return [each["kind"] for each in cluster.get("/status")["problems"]]

    cluster.run("page", "--test", "--to", receiver.url, "--burst", "0.1s")
    assert cluster.settle()["fleet"]["components"] == []
    with Receiver() as switch:
        pager = page(cluster, "--ping", f"http://{switch.address}/ping/s3cr3t", "--patience", "1h")
        eventually(
            lambda: switch.paths == ["/ping/s3cr3t"] and cluster.get("/status")["fleet"]["components"] == ["page"]
        )
        cluster.http.post("/components/apply/heartbeat")
        assert "Problem: 'faultledger apply' is silent" in receiver.message(3)
        assert "faultledger component remove apply" in receiver.message(3)

        receiver.status = 500
        cluster.post(fault("a", FOR_A_PERSON))
        eventually(lambda: problems() == ["apply", "page"])
        receiver.status = 200
        eventually(lambda: problems() == ["apply"])
        nothing_else_comes(cluster, receiver, 4)

        pager.stop()
        switch.paths.clear()
        cluster.service.apis[0].kill()
        pager.start()
        eventually(lambda: "cannot reach the service" in pager.log())
        cluster.service.apis[0].launch()
        assert switch.paths == []
        eventually(lambda: switch.paths)


@pytest.mark.slow
def test_a_new_target_is_told_of_what_is_open(cluster, page, receiver, tmp_path):
    cluster.post(fault("a", FOR_A_PERSON))
    pager = page(cluster)
    receiver.message(1)
    second = cluster.run("page", "--to", receiver.url, "--state", tmp_path / "page.json", check=False)
    assert "another pager is using the state file" in second.stderr
    pager.stop()
    with Receiver() as added:
        page(cluster, to=[receiver.url, added.url])
        assert added.message(1) == receiver.message(1)
        nothing_else_comes(cluster, receiver, 1)
    assert "s3cr3t" not in (tmp_path / "page.json").read_text()


@pytest.mark.slow
def test_the_services_own_problems_page_even_when_it_is_unreachable(stack, page, receiver):
    page(stack.cluster())
    stack.apis[0].kill()
    assert "Problem: cannot reach the service" in receiver.message(1)
    stack.apis[0].start()
    assert "Resolved: Problem: cannot reach the service" in receiver.message(2)
    stack.workers[0].stop()
    assert "Problem: no worker is running" in receiver.message(3)
    stack.workers[0].start()
    assert "Resolved: Problem: no worker is running" in receiver.message(4)


@pytest.mark.parametrize(
    ("options", "env", "message"),
    [
        ((), {}, "name a target with --to"),
        (("--to", "s3cr3t"), {}, "--to has something that is not a URL such as"),
        (("--to", "slak://s3cr3t/x"), {}, "check its scheme, slak://"),
        (("--to", "slack://s3cr3t"), {}, "check its scheme, slack://"),
        (("--to", "http://127.0.0.1:1/s3cr3t"), {}, "begin it with json://"),
        (("--to", "alertmanager://u:s3cr3t@"), {}, "needs a host"),
        (("--to-file", "/nonexistent"), {}, "cannot read /nonexistent"),
        (("--to", "json://127.0.0.1:1", "--ping", "s3cr3t.example/x"), {}, "--ping needs one URL"),
        (("--about", "incidents,guard"), {}, "did you mean 'incident'"),
        (("--console", "faults"), {"FAULTLEDGER_PAGE_TO": "json://127.0.0.1:1"}, "--console needs a URL"),
        (("--to", "json://127.0.0.1:1"), {"FAULTLEDGER_TOKEN": "wrong"}, "check FAULTLEDGER_TOKEN"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(cluster, tmp_path, options, env, message):
    done = cluster.run("page", *options, env=env | {"XDG_STATE_HOME": str(tmp_path)}, check=False, timeout=30)
    assert done.returncode == 1 and message in done.stderr and "s3cr3t" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_test_message_goes_to_each_target_of_a_file(cluster, receiver, tmp_path, encoding):
    with Receiver() as refusing:
        refusing.status = 404
        (tmp_path / "to").write_text(f'# on call\r\n {refusing.url} \r\n\r\n"{receiver.url}"\r\n', encoding=encoding)
        done = cluster.run("page", "--test", "--to-file", tmp_path / "to", "--burst", "0.1s", check=False)
    assert done.returncode == 1
    assert "target 1 (JSON): FAILED" in done.stdout and "target 2 (JSON): sent" in done.stdout
    assert receiver.titles() == ["A test of faultledger's paging", "Resolved: the test"]


@pytest.mark.slow
def test_the_guard_alone_pages_and_other_kinds_can_be_left_out(cluster, page, receiver):
    cluster.put_policy({"guard": {"max_nodes": 1}})
    page(cluster, "--about", "Guard, incident")
    cluster.post(fault("a", FOR_A_PERSON), fault("b"), fault("c"))
    assert "guard lets no more go (broken)\nNodes (2): b,c\n" in receiver.message(1)
    cluster.post(recovery("b"), recovery("c"))
    receiver.message(2)
    guard = "The guard keeps faulty nodes in service"
    assert receiver.titles() == [guard, f"Resolved: {guard}"]


@pytest.mark.slow
def test_a_pager_that_is_ahead_of_a_restored_database_goes_by_what_holds(cluster, page, receiver, tmp_path):
    cluster.post(fault("a", FOR_A_PERSON))
    pager = page(cluster)
    receiver.message(1)
    pager.stop()
    state = json.loads((tmp_path / "page.json").read_text())
    for place in (state, *state["concerns"].values()):
        place["seq"] += 1000
    (tmp_path / "page.json").write_text(json.dumps(state))
    cluster.post(release("a"))
    pager.start()
    assert "Resolved: a needs a person" in receiver.message(2)
    nothing_else_comes(cluster, receiver, 2)

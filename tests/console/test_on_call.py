"""The console says what to do, and keeps the operator's place."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import card, fault, fill_order, give_order, inventory


def reason_of(cluster, action):
    return next(decision["reason"] for decision in cluster.decisions() if decision["action"] == action)


def test_the_first_screen_is_what_needs_a_person(service, sign_in):
    cluster = service.cluster(policy={"guard": None, "incidents": {"gather": "1s"}})
    page = sign_in(cluster, "")
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()

    cluster.post(
        *(inventory(f"leaf-{n}", "r1") for n in range(4)),
        {"type": "node", "node": "checked", "checks": True},
        {"type": "hold", "node": "checked", "reason": "a look"},
        {"type": "unhold", "node": "checked", "reason": "looked"},
        {"type": "job", "job": "frail", "nodes": ["rebooting"], "reschedule": "off"},
        {"node": "rebooting", "code": "xid-79", "assertion": "once"},
        {"node": "worn", "device": "3", "code": "xid-64", "assertion": "once"},
        {"node": "quiet", "code": "node-silent", "level": "PreSeparateNPU"},
        *({"node": f"leaf-{n}", "code": "xid-74", "assertion": "once"} for n in range(3)),
    )
    escalations, incident = card(page, "Escalations"), card(page, "Incident 1")
    for words in ("worn", "xid-64", "Automation has given up on device 3"):
        expect(escalations).to_contain_text(words)
    expect(incident).to_contain_text("xid-74 on 3 nodes of rack=r1")
    expect(card(page, "Failed jobs")).to_contain_text(reason_of(cluster, "job_failed"))
    expect(card(page, "Silent nodes")).to_contain_text("quiet")
    under_way = card(page, "Repairs and checks")
    expect(under_way).to_contain_text("waits for jobs to leave")

    form = give_order(page, "Retire", "GPU swapped", escalations)
    expect(escalations).to_have_count(0)
    page.get_by_role("button", name="Answer check…").click()
    form.locator("[name=ok]").select_option("true")
    form.locator("[name=reason]").fill("burn-in passed")
    page.keyboard.press("Enter")
    expect(under_way).not_to_contain_text("checked")
    assert cluster.get("/nodes/checked")["node_action"] == "release"

    page.goto(f"{service.api_url}/console#/{cluster.name}/incident/1")
    give_order(page, "Close its faults", "switch replaced")
    expect(page.get_by_role("heading", level=1)).to_have_text("Incident 1closed")


def test_a_routine_check_needs_nobody_and_a_node_that_only_the_scheduler_has_down_does(service, sign_in):
    cluster = service.cluster(policy={"checks": {"overdue_after": "1s"}})
    cluster.post(
        {"type": "node", "node": "swapped", "devices": ["0"], "checks": True},
        {"type": "job", "job": "llm-7", "nodes": ["swapped"]},
        {"type": "retire", "node": "swapped", "device": "0", "reason": "new board"},
        inventory("crashed", "r1"),
    )
    assert cluster.get("/nodes/swapped")["awaits_check"]
    page = sign_in(cluster, "")
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()
    expect(card(page, "Out, with no repair")).to_have_count(0)

    cluster.post({"type": "scheduler", "node": "crashed", "down": True, "message": "Not responding"})
    for words in ("crashed", "down: Not responding", "Only the scheduler has it down"):
        expect(card(page, "Escalations")).to_contain_text(words)
    expect(page.locator("#feed .badge.isolate", has_text="node_down")).to_be_visible()
    page.get_by_role("link", name="Fleet", exact=True).click()
    page.get_by_role("row").filter(has_text="the scheduler says down").get_by_role("link", name="crashed").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("downin the scheduler")
    cluster.post({"type": "scheduler", "node": "crashed"})
    expect(page.get_by_role("heading", level=1)).to_contain_text("in service")
    for action in ("node_down", "node_up"):
        expect(card(page, "Timeline").get_by_text(action)).to_be_visible()


def test_each_problem_has_a_banner_and_needs_a_person(make_stack, sign_in):
    cluster = make_stack(env={"FAULTLEDGER_SILENT_AFTER": "1s"}).cluster()
    page = sign_in(cluster, "")
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()
    for kind in ("apply", "page"):
        cluster.http.post(f"/components/{kind}/heartbeat").raise_for_status()
    expect(page.locator("#banners p")).to_contain_text(["faultledger apply is silent", "faultledger page is silent"])
    expect(page.get_by_text("The problem above needs a person")).to_be_visible()
    expect(page.get_by_text("Nothing needs a person")).to_have_count(0)


def test_a_recovery_reads_as_sentences_and_an_ended_job_is_found_from_its_node(cluster, sign_in):
    cluster.post({"type": "job", "job": "llm-7", "nodes": ["a", "b"], "strategies": ["recover"], "user": "ursula"})
    cluster.post(fault("b"))
    page = sign_in(cluster, "job/llm-7")
    recovery = card(page, "Recovery 1")
    expect(recovery).to_contain_text(f"The job was told to stop training: {reason_of(cluster, 'stop_train')}.")
    expect(recovery).to_contain_text(re.compile(r"has waited \d+[sm].* for the job agent .* next step at .*\d UTC"))

    cluster.post({"type": "job_end", "job": "llm-7"})
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_label("Find a job").fill("ursu")
    card(page, "Ended").get_by_role("link", name="llm-7").click()
    recovery.get_by_role("link", name="b", exact=True).click()
    card(page, "Jobs that ran here").get_by_role("link", name="llm-7").click()
    expect(recovery).to_contain_text("The job ended first.")


def test_a_node_whose_repair_or_check_waits_for_jobs_says_so(service, sign_in):
    cluster = service.cluster(policy={"guard": None, "checks": {"drain_within": "1s", "overdue_after": "1s"}})
    cluster.post(
        *({"type": "node", "node": name, "checks": True} for name in ("to-reset", "to-check", "dead")),
        {"type": "job", "job": "llm-7", "nodes": ["to-reset", "to-check", "dead", "no-checks"]},
        *(fault(name, "FreeRestartNPU") for name in ("to-reset", "no-checks")),
        *(fault(name, "PreSeparateNPU") for name in ("to-check", "dead")),
        fault("to-check", assertion="recover"),
        fault("to-check", "NotHandleFault", code="harmless"),
    )
    page = sign_in(cluster, "attention")
    waits, stuck = "Its repair or check waits for jobs", "Nothing automatic will bring it back"
    for name, advice in (("to-reset", waits), ("to-check", waits), ("no-checks", waits), ("dead", stuck)):
        row = card(page, "Escalations").locator("tr").filter(has=page.get_by_role("link", name=name))
        expect(row.locator(".next")).to_contain_text(advice)


def test_a_node_that_waits_for_jobs_is_listed_before_it_is_overdue(cluster, sign_in):
    cluster.post({"type": "job", "job": "llm-7", "nodes": ["a"]}, fault("a", "FreeRestartNPU"))
    page = sign_in(cluster, "attention")
    expect(card(page, "Out, with no repair")).to_contain_text("follows once jobs have left: llm-7")


def test_a_running_job_is_found_by_its_name_user_or_account(cluster, sign_in):
    cluster.post(
        {"type": "job", "job": "81001", "nodes": ["a"], "name": "pretrain", "user": "ursula", "account": "research"},
        {"type": "job", "job": "81002", "nodes": ["b"]},
    )
    page = sign_in(cluster, "jobs")
    running = card(page, "Jobs").locator("[data-label=Job] a")
    for text in ("Pretr", "ursu", "research"):
        page.get_by_label("Find a job").fill("")
        expect(running).to_have_count(2)
        page.get_by_label("Find a job").fill(text)
        expect(running).to_have_text(["81001"])


def test_search_and_filters_are_exact_and_live_in_the_address(cluster, sign_in):
    cluster.post(
        inventory("login10", "r1"), inventory("n2", "r10"), inventory("n3", "r1") | {"aliases": ["bmc-77.example"]}
    )
    page = sign_in(cluster)
    search, rows = page.get_by_label("Find a node"), card(page, "Matching nodes").locator("td a")
    search.fill("login1")
    expect(rows).to_have_text(["login10"])
    page.keyboard.press("Enter")
    expect(page.get_by_text("No node, alias or rack is named exactly login1.")).to_be_visible()

    search.fill("")
    page.locator(".rack .label", has_text=re.compile("^r1$")).click()
    expect(rows).to_have_text(["login10", "n3"])
    search.fill("C-77")
    expect(rows).to_have_text(["n3"])
    rows.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("n3")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(rows).to_have_text(["n3"])
        expect(search).to_have_value("C-77")
        expect(page.get_by_role("button", name=re.compile("^rack r1 "))).to_be_visible()

    search.fill("BMC-77.example")
    search.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("n3")


def test_a_live_update_keeps_the_focus_and_what_was_opened(cluster, sign_in):
    aliases = [f"alias-{number}" for number in range(20)]
    cluster.post(inventory("n1", "r1") | {"aliases": aliases}, fault("n1", device="0"))
    cluster.post(fault("n1", "SubHealthFault", device="1", message="runs hot"))
    cluster.post({"type": "hold", "node": "n1", "device": "1", "name": "second", "reason": "a test"})
    page = sign_in(cluster, "node/n1")
    page.get_by_role("button", name="and 8 more").click()
    card(page, "device 1").get_by_text("Caused by").click()
    button = card(page, "Holds").locator("tr", has_text="second").get_by_role("button")
    button.focus()

    cluster.post({"type": "hold", "node": "n1", "name": "first", "reason": "sorts before the other"})

    expect(card(page, "Holds").locator("tbody tr")).to_have_count(2)
    expect(button).to_be_focused()
    expect(page.get_by_text("alias-19")).to_be_visible()
    expect(card(page, "device 1").get_by_text("runs hot", exact=True)).to_be_visible()


def test_a_live_update_keeps_the_selection_the_scroll_position_and_what_was_typed(service, sign_in):
    cluster = service.cluster(policy={"guard": None})
    cluster.post(*(fault(f"n{number}", "PreSeparateNPU") for number in range(60)))
    page = sign_in(cluster)
    rows = card(page, "Not in full service").locator("tbody tr")
    moving, selected = (rows.get_by_role("link", name=name, exact=True) for name in ("n30", "n31"))
    moving.focus()
    selected.evaluate("link => getSelection().selectAllChildren(link)")
    page.locator("#feed ol").evaluate("list => list.scrollTo(0, 500)")
    in_feed = page.locator("#feed li").filter(has=page.get_by_role("link", name="n45"))
    before = [selected.bounding_box()["y"], in_feed.bounding_box()["y"]]
    assert page.evaluate("scrollY") > 0

    cluster.post(fault("new", "PreSeparateNPU"))
    expect(rows).to_have_count(61)
    assert [selected.bounding_box()["y"], in_feed.bounding_box()["y"]] == pytest.approx(before, abs=2)
    cluster.post(fault("n30"))
    expect(rows.first).to_contain_text("n30")
    expect(moving).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "n31"

    moving.click()
    page.get_by_label("As of").fill("2026-03")
    cluster.post({"type": "hold", "node": "n30", "reason": "new fans"})
    expect(card(page, "Holds")).to_be_visible()
    expect(page.get_by_label("As of")).to_have_value("2026-03")
    page.get_by_label("As of").fill("")
    form = fill_order(page, "Lift hold", "half a sent")
    cluster.post({"type": "unhold", "node": "n30", "reason": "a colleague was quicker"})
    expect(card(page, "Holds")).to_have_count(0)
    expect(form.locator("[name=reason]")).to_have_value("half a sent")
    expect(form.locator("[name=reason]")).to_be_focused()


def test_the_decisions_can_be_paused_and_follow_the_chosen_cluster(service, cluster, sign_in):
    other = service.cluster()
    other.post(fault("elsewhere"))
    cluster.post(fault("first"))
    page = sign_in(cluster)
    subjects = page.locator("#feed .subject")
    expect(subjects).to_have_text(["first"])
    page.get_by_role("button", name="Pause").click()
    cluster.post(fault("second", "SubHealthFault"))
    expect(page.locator(".cells a")).to_have_count(2)
    expect(subjects).to_have_text(["first"])
    page.get_by_role("button", name="Resume").click()
    expect(subjects).to_have_text(["second", "first"])

    page.get_by_label("Cluster").select_option(other.name)
    expect(subjects).to_have_text(["elsewhere"])
    expect(card(page, "Not in full service").locator("td a")).to_have_text(["elsewhere"])


def test_the_reasons_can_be_read_on_a_phone(cluster, sign_in, page):
    cluster.post(inventory("gpu-017.example.org", "rack-a"))
    cluster.post({"node": "gpu-017.example.org", "device": "1", "code": "xid-64", "assertion": "once"})
    page.set_viewport_size({"width": 390, "height": 844})
    sign_in(cluster)
    for place, reason in (
        ("fleet", page.locator("[data-label=Why]")),
        ("attention", page.locator(".escalation .next")),
        ("node/gpu-017.example.org", page.locator(".lead")),
    ):
        page.goto(f"{cluster.service.api_url}/console#/{cluster.name}/{place}")
        box = reason.first.bounding_box()
        assert box["width"] > 300 and box["x"] + box["width"] <= 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_back_keeps_the_place_in_a_long_list_and_a_stopped_service_is_seen_from_there(service, sign_in):
    cluster = service.cluster(policy={"guard": None})
    cluster.post(*(fault(f"n{number:03}", "PreSeparateNPU") for number in range(160)))
    page = sign_in(cluster)
    page.get_by_role("button", name="Show more").click()
    row = card(page, "Not in full service").get_by_role("link", name="n130")
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.click()
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    page.go_back()
    expect(row).to_be_in_viewport()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.context.set_offline(True)
    expect(page.get_by_text("Cannot reach the service. What you see may be out of date.")).to_be_in_viewport(ratio=1)
    expect(page.locator("header")).not_to_be_in_viewport()

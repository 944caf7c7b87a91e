"""What the console shows is true."""

import re
import secrets
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.audit.histories import write_lines
from tests.console.steps import card, fault, give_order, go_to, inventory
from tests.support import Cluster


def test_the_reason_is_the_present_one_and_the_outage_is_the_whole_one(cluster, sign_in):
    cluster.post({"type": "hold", "node": "n1", "name": "cabling", "reason": "new cables"})
    went_out = cluster.decisions()[0]["time"]
    cluster.post(fault("n1", code="fan-stuck"), fault("n1", code="psu-dead", message="no output"))
    cluster.post(
        fault("n1", code="fan-stuck", assertion="recover"),
        {"type": "unhold", "node": "n1", "name": "cabling", "reason": "cables in"},
    )
    page = sign_in(cluster)
    listing = card(page, "Not in full service")
    expect(listing).to_contain_text("psu-dead")
    expect(listing).not_to_contain_text("fan-stuck")
    expect(listing.locator("time")).to_have_attribute("datetime", went_out)

    listing.get_by_role("link", name="n1").click()
    expect(card(page, "whole node")).to_contain_text("no output")
    for past in ("fan-stuck", "new cables"):
        expect(card(page, "whole node")).not_to_contain_text(past)
    expect(card(page, "Timeline")).to_contain_text("ordered the hold 'cabling' lifted: cables in")
    cluster.post(fault("n1", code="psu-dead", assertion="recover"))
    expect(page.locator(".outage")).to_contain_text(["The node came back after", "The node went out"])

    cluster.post({"type": "retire", "node": "n1", "reason": "sold"})
    expect(page.get_by_role("heading", level=1)).to_contain_text("retired")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("in service")


def test_a_trigger_on_another_node_is_named_as_a_cause_and_is_no_open_fault(service, sign_in):
    cluster = service.cluster(policy={"guard": None})
    cluster.post({"type": "job", "job": "npu", "nodes": ["trigger", "culprit"]})
    cluster.post({"node": "trigger", "code": "8C1F860B"}, {"node": "culprit", "code": "81078603"})
    page = sign_in(cluster, "node/culprit")
    expect(card(page, "whole node").locator("td a")).to_have_text(["trigger", "culprit"])
    expect(card(page, "Open faults").locator("[data-label=Code]")).to_have_text(["81078603"])


def test_as_of_takes_a_printed_time_and_shows_the_fault_as_it_was(cluster, sign_in):
    cluster.post(fault("n1", "SubHealthFault"), fault("n1", "SubHealthFault"))
    page = sign_in(cluster, "node/n1")
    printed = page.locator("#feed time").first.inner_text()
    page.wait_for_timeout(1000)  # into the next second
    cluster.post(fault("n1", "SeparateNPU"))
    faults = card(page, "Open faults").locator("[data-label=Level], [data-label=Repeats]")
    expect(faults).to_have_text(["SeparateNPU", "2"])

    page.get_by_label("As of").fill(printed)
    page.keyboard.press("Enter")
    expect(faults).to_have_text(["SubHealthFault", "1"])
    page.reload()
    expect(faults).to_have_text(["SubHealthFault", "1"])
    page.go_back()
    expect(faults).to_have_text(["SeparateNPU", "2"])
    expect(page.get_by_label("As of")).to_have_value("")


def test_the_guards_banner_counts_no_held_node_as_in_service(service, sign_in):
    cluster = service.cluster(policy={"guard": {"max_nodes": 1}})
    cluster.post(*map(fault, "abc"), {"type": "hold", "node": "b", "reason": "by hand"})
    page = sign_in(cluster, "attention")
    expect(page.locator(".tile b")).to_have_text(["1", "1", "1", "0"])
    expect(page.locator("#banners")).to_have_text(
        "The guard has tripped with 2 nodes out (isolated or cordoned), of which it counts the 1 that faults took out. "
        "Its limit is 1. Faulty but still in service: 1 node, counted as degraded. "
        "Faulty, and out only by a hold: 1 node."
    )
    expect(card(page, "kept in service by the guard").locator("td a")).to_have_text(["c"])


def test_a_frozen_service_is_not_live_and_a_forbidden_cluster_is_not_offline(service, cluster, sign_in):
    cluster.post(inventory("n1", "r1"))
    page = sign_in(cluster, token=service.new_token("reader", cluster.name))
    expect(page.locator("#pulse")).to_have_text("live")
    unanswered = []
    page.route("**/status", lambda route: unanswered.append(route))
    expect(page.locator("#pulse")).to_have_text("no answer")
    for route in unanswered:
        route.continue_()
    page.unroute("**/status")
    expect(page.locator("#pulse")).to_have_text("live")

    page.goto(f"{service.api_url}/console#/default/fleet")
    expect(page.locator("#pulse")).to_have_text("forbidden")
    expect(page.locator("#banners")).to_contain_text("is limited to the cluster")


def test_a_retired_node_has_not_come_back_but_one_with_a_retired_device_has(cluster, sign_in):
    cluster.post(inventory("n1", "r1"), fault("n1", device="0"))
    cluster.post({"type": "retire", "node": "n1", "device": "0", "reason": "swapped"})
    cluster.post(fault("n1", device="1"))
    cluster.post({"type": "retire", "node": "n1", "reason": "sold"})
    marks = sign_in(cluster, "node/n1").locator(".outage")
    expect(marks).to_contain_text(["The node was retired after", "went out", "The node came back after", "went out"])
    expect(marks.page.locator(".timeline li").first.locator(".release")).to_have_count(0)


def test_the_timeline_names_who_answered_a_repair_and_a_check(service, cluster, sign_in):
    cluster.post(inventory("n1", "r1") | {"checks": True}, fault("n1", "RestartNPU", device="0", assertion="once"))
    page = sign_in(cluster, "node/n1", service.new_token("operator", cluster.name, "alice-on-call"))
    give_order(page, "Answer repair", "reset by hand", ok="true")
    expect(card(page, "Timeline")).to_contain_text("alice-on-call reported that the repair was done: reset by hand")
    give_order(page, "Answer check", "too slow", ok="false")
    expect(card(page, "Timeline")).to_contain_text("alice-on-call reported that the check failed: too slow")


def test_as_of_leads_with_the_faults_that_were_open_and_not_with_a_lifted_hold(cluster, sign_in):
    def moment():
        return f"node/n1?at={datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"

    cluster.post({"type": "hold", "node": "n1", "reason": "new cables"}, fault("n1", "SubHealthFault", code="warm"))
    while_held = moment()
    cluster.post(fault("n1", "PreSeparateNPU", code="psu", message="no output"))
    cluster.post({"type": "unhold", "node": "n1", "reason": "cables in"})
    afterwards = moment()
    cluster.post(fault("n1", code="psu", assertion="recover"))

    page = sign_in(cluster, afterwards)
    standing = card(page, "whole node")
    expect(standing.locator(".lead")).to_have_text("Open then: psu (PreSeparateNPU): no output")
    expect(standing).not_to_contain_text("new cables", use_inner_text=True)
    page.goto(page.url.partition("node/")[0] + while_held)
    page.reload()
    expect(standing.locator(".lead")).to_have_text(re.compile(r"Held then: '.*' \(new cables\)"))


def test_the_timeline_says_that_an_upgrade_has_yet_to_fill_it_in(service, cluster, sign_in):
    cluster.post({"type": "hold", "node": "a", "reason": "new fans"})
    with service.connect() as connection:
        connection.execute("INSERT INTO ledger.backfills (cluster, until) VALUES (%s, 1)", [cluster.name])
    expect(sign_in(cluster, "node/a").get_by_text("from before the upgrade may be missing")).to_be_visible()


def test_a_nodes_page_names_the_policy_behind_its_present_reason(cluster, sign_in):
    cluster.post(fault("n1", code="first"), fault("n1", code="second"))
    cluster.put_policy({"codes": {"first": "NotHandleFault", "second": "SeparateNPU"}})
    standing = card(sign_in(cluster, "node/n1"), "whole node")
    expect(standing).to_contain_text(f"Policyversion {cluster.get('/policy')['version']} by")
    assert cluster.decisions()[-1]["policy"] < cluster.get("/policy")["version"]
    standing.get_by_text("What the policy says").click()
    expect(standing.locator("pre")).to_contain_text('"second"')
    expect(standing.locator("pre")).not_to_contain_text('"first"')


def test_counts_leave_their_window_while_the_log_is_quiet(service, sign_in):
    rule = {"name": "twice", "codes": ["broken"], "times": 3, "within": "1h"}
    cluster = service.cluster(policy={"frequency": [rule]})
    page = sign_in(cluster, "fleet")
    expect(page.locator("#pulse")).to_have_text("live")
    now = datetime.now(UTC)
    for age in (3596, 60):
        time = (now - timedelta(seconds=age)).isoformat()
        cluster.post(fault("n1", time=time), fault("n1", time=time, assertion="recover"))
    go_to(page, "node/n1")
    expect(card(page, "Counted toward quarantine")).to_contain_text("1 of 3 within 1h")


def test_a_new_alias_is_found_and_is_no_return_to_service(cluster, sign_in):
    cluster.post(inventory("other", "r1"), fault("10.0.0.7"))
    went_out = cluster.decisions()[0]["time"]
    page = sign_in(cluster, "fleet?q=0.0.7")
    rows = card(page, "Matching nodes").locator("td a")
    expect(rows).to_have_text(["10.0.0.7"])
    cluster.post(inventory("n1", "r1") | {"aliases": ["10.0.0.7"]})
    expect(rows).to_have_text(["n1"])
    expect(card(page, "Matching nodes").locator("time")).to_have_attribute("datetime", went_out)
    rows.click()
    expect(card(page, "Timeline").locator(".badge")).to_have_text(["isolate", "renamed", "isolate"])
    expect(page.locator("#feed .badge")).to_have_text(["isolate", "renamed", "isolate"])
    expect(page.locator(".outage")).to_contain_text(["The node went out"])
    expect(page.locator(".outage")).to_have_count(1)
    expect(page.locator("main .facts time").first).to_have_attribute("datetime", went_out)


def test_as_of_names_the_hold_of_that_time_marks_shadow_mode_and_refuses_the_future(cluster, sign_in):
    def hold(name, kind="hold"):
        return {"type": kind, "node": "n1", "name": name, "reason": f"for the {name}"}

    cluster.put_policy({"shadow": True})
    cluster.post(hold("cables"), hold("fans"), hold("cables", "unhold"))
    then = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
    cluster.post(hold("psus"), hold("fans", "unhold"))
    cluster.put_policy({"shadow": False})
    page = sign_in(cluster, f"node/n1?at={then}")
    expect(card(page, "whole node").locator(".lead")).to_have_text("Held then: 'fans' (for the fans)")
    expect(card(page, "Holds").locator("[data-label=Reason]")).to_have_text(["for the fans"])
    expect(page.locator("main .banner")).to_contain_text("in shadow mode: no scheduler acted")
    expect(page.get_by_role("button", name="Lift hold")).to_have_count(0)

    page.get_by_label("As of").fill("2999-01-01 12:00")
    page.keyboard.press("Enter")
    expect(card(page, "Timeline").get_by_role("alert")).to_contain_text("is in the future")
    expect(page.get_by_text("As it was at")).to_have_count(0)


def test_the_guards_banner_agrees_with_the_tiles_when_unlisted_nodes_trip_it(service, sign_in):
    cluster = service.cluster(policy={"guard": {"max_unlisted": 2}})
    cluster.post(inventory("listed", "r1"), *map(fault, "abc"))
    page = sign_in(cluster)
    expect(page.locator("button.tile b")).to_have_text(["2", "0", "1", "1"])
    expect(page.locator("#banners")).to_contain_text(
        "2 nodes out (isolated or cordoned). Its limit is 2 of the nodes that the inventory lacks."
    )


def test_an_imported_history_ends_with_its_log_and_takes_no_orders(service, sign_in, tmp_path):
    reports = [fault("n1", time="2024-05-01T10:00:00Z"), fault("n2", time="2024-05-01T13:30:00Z")]
    name = f"past-{secrets.token_hex(4)}"
    service.run("import", write_lines(tmp_path / "past.jsonl", reports), "--cluster", name)
    page = sign_in(Cluster(service, name), "node/n1")
    expect(page.locator("#banners")).to_contain_text("as its log ended, at 2024-05-01 13:30:00 UTC")
    expect(page.locator("main .facts").first).to_contain_text("2024-05-01 10:00:00 (3h 30m)")
    for place in ("node/n1", "attention", "fleet", "orders", "campaigns"):
        go_to(page, place)
        expect(page.locator(f"main .{place.partition('/')[0]} button:disabled").first).to_contain_text("…")
        expect(page.locator("main button:enabled", has_text="…")).to_have_count(0)


def test_a_job_id_that_is_used_again_is_another_job(cluster, sign_in):
    def placed(node, user):
        return {"type": "job", "job": "700", "nodes": [node], "user": user}

    cluster.post(placed("a", "ann"), fault("a"))
    cluster.post({"type": "job_end", "job": "700"})
    cluster.post(placed("b", "zed"))
    page = sign_in(cluster, "job/700")
    heading = page.locator("main section").first
    expect(heading).to_contain_text("Userzed")
    expect(card(page, "Recoveries")).to_contain_text("None so far")
    for place, holder in (
        ("jobs", card(page, "Ended")),
        ("node/a", card(page, "Jobs that ran")),
        ("fleet", page.locator("#feed")),
    ):
        go_to(page, place)
        holder.get_by_role("link", name="700").first.click()
        for words in ("ended", "Userann"):
            expect(heading).to_contain_text(words)
        expect(card(page, "Recovery 1")).to_contain_text("The job ended first")
    page.locator("main .banner", has_text="Another job has this id now").get_by_role("link").click()
    expect(heading).to_contain_text("Userzed")
    page.locator("main p", has_text="An earlier job had this id").get_by_role("link").click()
    expect(heading).to_contain_text("Userann")

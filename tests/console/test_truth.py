"""What the console shows is true."""

from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.console.steps import card, fault, give_order, inventory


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
    expect(page.locator("#banners")).to_contain_text("still in service: 1 node. Faulty, and out only by a hold: 1")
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
    give_order(page, "Answer repair", "reset by hand")
    expect(card(page, "Timeline")).to_contain_text("alice-on-call reported that the repair was done: reset by hand")
    give_order(page, "Answer check", "too slow")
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
    expect(standing).to_contain_text("No fault that was open then calls for this standing")
    expect(standing).to_contain_text("new cables", use_inner_text=True)


def test_the_timeline_says_that_an_upgrade_has_yet_to_fill_it_in(service, cluster, sign_in):
    cluster.post({"type": "hold", "node": "a", "reason": "new fans"})
    with service.connect() as connection:
        connection.execute("INSERT INTO ledger.backfills (cluster, until) VALUES (%s, 1)", [cluster.name])
    expect(sign_in(cluster, "node/a").get_by_text("from before the upgrade may be missing")).to_be_visible()

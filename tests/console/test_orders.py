"""An order does what was meant."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import EngineVersion, Inventory
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import append_entries
from tests.console.steps import card, fault, fill_order, give_order, go_to, inventory, orders

NODES = [f"gpu-{number:03}" for number in range(50, 56)]


@pytest.fixture
def fleet(cluster):
    cluster.post(*(inventory(node, "r1") for node in NODES), {"type": "job", "job": "llm-7", "nodes": NODES[:2]})
    return cluster


def test_the_form_shows_its_nodes_its_end_and_the_jobs_that_it_interrupts(fleet, sign_in):
    page = sign_in(fleet, "orders")
    form = fill_order(page, "Hold", "new fans", node="gpu-51")
    expect(form).to_contain_text("does not know gpu-51 (did you mean gpu-051?)")
    expect(form.get_by_role("button", name="Hold")).to_be_disabled()

    form.locator("[name=node]").fill("gpu-[051-054]")
    form.locator("[name=for]").fill("2")
    expect(form.get_by_role("alert")).to_contain_text("has no unit")
    expect(form.get_by_role("button", name="Hold")).to_be_disabled()

    form.locator("[name=for]").fill("2h")
    form.locator("[name=action]").select_option("isolate")
    for words in ("4 nodes: gpu-051, gpu-052, gpu-053, gpu-054", "UTC, after 2h.", "interrupts 1 job: llm-7"):
        expect(form).to_contain_text(words)
    assert orders(fleet) == []
    form.get_by_role("button", name="Hold").click()
    expect(card(page, "Holds").locator("td a")).to_have_text(NODES[1:5])
    assert {order["for"] for order in orders(fleet)} == {7200}


def test_a_second_hold_gets_a_second_name_unless_it_is_to_replace_the_first(fleet, sign_in):
    fleet.post({"type": "hold", "node": "gpu-055", "reason": "RMA 4711"})
    page = sign_in(fleet, "node/gpu-055")
    reasons = card(page, "Holds").locator("[data-label=Reason]")
    form = fill_order(page, "Hold", "a quick test")
    expect(form).to_contain_text("(RMA 4711). That hold stays")
    form.get_by_role("button", name="Hold").click()
    expect(reasons).to_have_text(["RMA 4711", "a quick test"])

    form = fill_order(page, "Hold", "RMA 4712")
    form.get_by_label("Replace the earlier hold").check()
    form.get_by_role("button", name="Hold").click()
    expect(reasons).to_have_text(["a quick test", "RMA 4712"])


def test_a_release_names_the_open_faults_and_stops_at_one_that_has_just_come(fleet, sign_in):
    fleet.post(fault("gpu-055", code="fan-stuck"))
    form = fill_order(sign_in(fleet, "node/gpu-055"), "Release", "fan replaced")
    expect(form).to_contain_text("fan-stuck is still open")
    fleet.post(fault("gpu-055", code="psu-dead"))
    form.get_by_role("button", name="Release").click()
    expect(form.get_by_role("alert")).to_contain_text("Nothing was sent")
    expect(form).to_contain_text("psu-dead is still open")
    assert orders(fleet) == []


def test_a_lost_answer_shows_on_its_form_which_finds_out_that_the_order_is_in_force(fleet, sign_in):
    page = sign_in(fleet, "node/gpu-055")
    page.route("**/entries?*", lambda route: (route.fetch(), route.abort()))
    form = give_order(page, "Hold", "new fans")
    expect(form.get_by_role("status")).to_contain_text("may be in force already")
    page.unroute_all(behavior="wait")
    expect(form.get_by_role("status")).to_have_text("In force. An earlier try had gone through.")
    assert len(orders(fleet)) == 1


def test_a_slow_answer_keeps_its_form_and_may_be_asked_for_again(fleet, sign_in):
    page = sign_in(fleet, "node/gpu-055")
    page.route("**/entries?*", lambda route: None, times=1)
    form = give_order(page, "Hold", "new fans")
    expect(form.get_by_role("status")).to_contain_text("may be in force already")
    page.keyboard.press("Escape")
    expect(form.get_by_role("alert")).to_contain_text("not known whether the order is in force")
    expect(form.locator("[name=reason]")).to_be_disabled()
    form.get_by_role("button", name="Send again").click()
    expect(form.get_by_role("status")).to_contain_text("In force.")
    assert len(orders(fleet)) == 1


def test_windows_and_silences_show_what_they_hide(fleet, sign_in):
    page = sign_in(fleet, "orders")
    give_order(page, "Plan work", "recabling", node="gpu-[054-055]", **{"for": "1h"})
    expect(card(page, "Planned work")).to_contain_text("gpu-054, gpu-055")
    give_order(page, "Silence", "firmware", node="gpu-053")
    expect(card(page, "Silences")).to_contain_text("nothing")
    fleet.post(fault("gpu-053", code="flashing"), fault("gpu-054", code="unplugged"))
    for title, code in (("Silences", "flashing"), ("Planned work", "unplugged")):
        card(page, title).get_by_text("1 fault").click()
        expect(card(page, title).get_by_text(code)).to_be_visible()
    give_order(page, "End window", "done")
    expect(page.get_by_text("No window is booked")).to_be_visible()


def test_a_release_is_followed_by_a_check_unless_it_is_forced(cluster, sign_in):
    cluster.post({"type": "node", "node": "a", "checks": True}, fault("a"))
    page = sign_in(cluster, "node/a")
    form = fill_order(page, "Release", "new board")
    expect(form).to_contain_text("Must then pass a check before returning to service: a")
    form.get_by_role("button", name="Release").click()
    expect(page.get_by_text("it must pass a check")).to_be_visible()
    expect(form).to_have_count(0)
    assert cluster.get("/nodes/a")["node_action"] == "cordon"

    form = fill_order(page, "Release", "a false alarm")
    form.locator("[name=force]").select_option("true")
    expect(form).to_contain_text("No check follows on a")
    form.get_by_role("button", name="Release").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("in service")
    assert [order.get("force") for order in orders(cluster)] == [None, True]


def test_ending_a_window_names_the_faults_that_it_discards_and_those_that_show(fleet, sign_in):
    window = {"type": "window", "name": "psus", "nodes": ["gpu-054"], "for": "1h", "reason": "new supplies"}
    fleet.post({"type": "node", "node": "gpu-054", "checks": True}, window)
    form = fill_order(sign_in(fleet, "orders"), "End window", "done")
    expect(form).to_contain_text("No fault is discarded")
    fleet.post(fault("gpu-054", code="psu", message="no output"), fault("gpu-054", code="blip", assertion="once"))
    form.get_by_role("button", name="End window").click()
    expect(form.get_by_role("alert")).to_contain_text("Nothing was sent")
    for words in ("It discards 1 open fault", "1 hidden fault will show, and take nodes out"):
        expect(form).to_contain_text(words)
    expect(form.get_by_role("listitem")).to_have_text(
        ["gpu-054: blip is still open, SeparateNPU", "gpu-054: psu is still open, SeparateNPU: no output isolate"]
    )
    assert orders(fleet) == []
    form.get_by_role("button", name="End window").click()
    expect(form).to_have_count(0)
    assert [(order["type"], order["name"]) for order in orders(fleet)] == [("end_window", "psus")]


@pytest.mark.parametrize(
    ("discard", "words", "standing"),
    [(True, "It discards 1 open fault", "release"), (False, "1 hidden fault will show, and take nodes out", "isolate")],
)
def test_ending_a_silence_says_what_becomes_of_its_faults(fleet, sign_in, discard, words, standing):
    silence = {"type": "silence", "node": "gpu-054", "for": "1h", "discard": discard, "reason": "firmware"}
    fleet.post({"type": "job", "job": "small", "nodes": ["gpu-054"]}, silence, fault("gpu-054", code="psu"))
    form = fill_order(sign_in(fleet, "orders"), "End silence", "done")
    expect(form).to_contain_text(words)
    expect(form.get_by_role("listitem")).to_contain_text(["gpu-054: psu is still open, SeparateNPU"])
    expect(form.get_by_text("It interrupts 1 job: small")).to_have_count(0 if discard else 1)
    form.get_by_role("button", name="End silence").click()
    expect(form).to_have_count(0)
    assert fleet.get("/nodes/gpu-054")["node_action"] == standing


def test_ending_a_silence_shows_that_the_guard_will_trip(fleet, sign_in):
    fleet.put_policy({"guard": {"max_nodes": 2}, "incidents": None})
    silence = {"type": "silence", "node": "*", "for": "1h", "reason": "firmware"}
    fleet.post(silence, *(fault(node) for node in NODES[2:]))
    form = fill_order(sign_in(fleet, "orders"), "End silence", "done")
    for words in ("4 hidden faults will show", "It leads to 5 decisions at once", "2 isolate", "guard_tripped: "):
        expect(form).to_contain_text(words)


@pytest.mark.parametrize("devices", ["[0-1]", "0,1"])
def test_a_silence_takes_a_list_of_devices_and_flags_what_matches_nothing(fleet, sign_in, devices):
    page = sign_in(fleet, "orders")
    form = fill_order(page, "Silence", "firmware", node="gpu-054", device="9", code="a,b")
    expect(form).to_contain_text("does not know device 9, code a,b (a code is one pattern, never a list)")
    expect(form.get_by_role("button", name="Silence")).to_be_disabled()
    form.locator("[name=code]").fill("")
    form.locator("[name=device]").fill(devices)
    expect(form).to_contain_text("gpu-054; device 0, 1")
    form.get_by_role("button", name="Silence").click()
    expect(form).to_have_count(0)
    fleet.post(*(fault("gpu-054", device=device) for device in "01"))
    assert [each["device"] for each in fleet.get("/hidden-faults")["items"]] == ["0", "1"]


@pytest.mark.parametrize("is_lost", [False, True])
def test_an_answer_to_a_repair_that_has_ended_meanwhile_is_said_to_be_ignored(fleet, sign_in, is_lost):
    fleet.post(fault("gpu-055", "RestartNPU", device="0"))
    page = sign_in(fleet, "node/gpu-055")
    form = fill_order(page, "Answer repair", "reset by hand", ok="true")
    [repair] = fleet.get("/nodes/gpu-055")["repairs"]
    fleet.post({"type": "repair", "node": "gpu-055", "decision": repair["decision"], "ok": False})
    if is_lost:
        page.route("**/entries?wait*", lambda route: (route.fetch(), route.abort()), times=1)
    form.get_by_role("button", name="Answer repair").click()
    why = f"this answers decision {repair['decision']}, which is not an outstanding repair."
    expect(form.get_by_role("alert")).to_have_text(f"It was logged, but ignored, and changed nothing: {why}")
    expect(form.get_by_role("button")).to_have_text(["Close"])
    expect(page.locator("body")).not_to_contain_text("In force")


def test_no_order_is_sent_for_an_incident_that_has_closed_meanwhile(fleet, sign_in):
    fleet.put_policy({"incidents": {"gather": "0.1s"}})
    fleet.post(*({"node": node, "code": "xid-74", "assertion": "once"} for node in NODES[2:5]))
    form = fill_order(sign_in(fleet, "incident/1"), "Let repairs go ahead", "not the switch")
    fleet.post({"type": "incident", "incident": 1, "action": "close", "reason": "switch replaced"})
    form.get_by_role("button", name="Let repairs go ahead").click()
    expect(form.get_by_role("alert")).to_have_text("Nothing was sent: this order found no open incident 1.")
    assert orders(fleet) == []


def test_checks_are_not_trusted_again_twice(cluster, sign_in):
    cluster.put_policy({"guard": None, "checks": {"suspect_after": 2}})
    for node in "ab":
        cluster.post(inventory(node, "r1") | {"checks": True}, fault(node), fault(node, assertion="recover"))
    cluster.post(*({"type": "check", "node": node, "ok": False} for node in "ab"))
    form = fill_order(sign_in(cluster, ""), "Trust checks again", "the check is fixed")
    cluster.post({"type": "resume_checks", "reason": "a colleague was quicker"})
    form.get_by_role("button", name="Trust checks again").click()
    expect(form.get_by_role("alert")).to_have_text(
        "Nothing was sent: this resume_checks found no suspicion of the checks."
    )
    assert orders(cluster) == []


def test_a_rollout_is_begun_followed_and_resumed_once_it_has_halted(fleet, sign_in):
    page = sign_in(fleet, "campaigns")
    form = fill_order(page, "Roll out", "a new driver", task="upgrade", rack="r1", driver="570", max_out="2")
    form.locator("[name=reboot]").select_option("true")
    expect(form).to_contain_text("It interrupts no job.")
    form.get_by_role("button", name="Roll out").click()
    expect(card(page, "Rollout rollout")).to_contain_text("gpu-052 (working)")
    [order] = orders(fleet)
    assert (order["reboot"], order["expect"], order["max_out"]) == (True, {"driver": "570"}, 2)

    fleet.post({"type": "result", "node": "gpu-052", "ok": False, "values": {"tflops": 612.5}})
    card(page, "Rollout rollout").get_by_role("link", name="gpu-052").click()
    expect(card(page, "Figures")).to_contain_text("612.5")
    page.get_by_role("link", name="Needs a person").click()
    expect(card(page, "Escalations")).to_contain_text("gpu-052")
    expect(card(page, "Rollout rollout")).to_contain_text("its first node, gpu-052, failed")
    give_order(page, "Resume campaign", "fixed the script")
    expect(card(page, "Rollout rollout")).to_have_count(0)


def test_retire_after_a_swap_takes_the_device_and_never_the_whole_node_unasked(fleet, sign_in):
    fleet.post({"node": "gpu-055", "device": "1", "code": "xid-79", "assertion": "once"})
    fleet.post({"type": "repair", "node": "gpu-055", "ok": False})
    page = sign_in(fleet, "attention")
    escalations = card(page, "Escalations")
    expect(escalations).to_contain_text("Automation has given up on the node")
    expect(escalations).to_contain_text("It began with")
    form = fill_order(page, "Retire", "GPU swapped", escalations)
    expect(form.locator("[name=device]")).to_have_value("1")
    expect(form).to_contain_text("Still escalated afterwards, until the whole node is released")
    for whole_node in ("", "ff"):
        form.locator("[name=device]").fill(whole_node)
        expect(form.locator(".preview:not(.outdated)")).to_contain_text("This retires the whole node")
        expect(form.get_by_role("button", name="Retire")).to_be_disabled()
        page.keyboard.press("Enter")
    form.locator("[name=device]").fill("1")
    form.get_by_role("button", name="Retire").click()
    expect(form).to_have_count(0)
    assert [order["device"] for order in orders(fleet)] == ["1"]
    assert fleet.get("/nodes/gpu-055")["in_inventory"]

    go_to(page, "node/gpu-054")
    expect(page.get_by_role("heading", level=1)).to_contain_text("gpu-054")
    form = fill_order(page, "Retire", "sold")
    form.get_by_label("The whole node is gone").check()
    form.get_by_role("button", name="Retire").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("retired")


def test_an_answer_has_no_preset_outcome(cluster, sign_in):
    cluster.post(inventory("n1", "r1") | {"checks": True}, fault("n1", "RestartNPU", device="0", assertion="once"))
    page = sign_in(cluster, "node/n1")
    for sent, button in enumerate(("Answer repair", "Answer check")):
        form = give_order(page, button, "by hand")
        expect(form.locator("[name=ok]:invalid")).to_have_value("")
        assert len(orders(cluster)) == sent
        form.locator("[name=ok]").select_option("true")
        form.get_by_role("button", name=button).click()
        expect(form).to_have_count(0)
    assert [(order["type"], order["ok"]) for order in orders(cluster)] == [("repair", True), ("check", True)]


def test_a_second_hold_keeps_the_first_while_the_workers_are_behind(service, fleet, sign_in):
    page = sign_in(fleet, "node/gpu-055")
    expect(page.get_by_role("heading", level=1)).to_contain_text("in service")
    [worker] = service.workers
    worker.freeze()
    try:
        fleet.post({"type": "hold", "node": "gpu-055", "reason": "RMA 4711"}, wait=None)
        form = fill_order(page, "Hold", "a quick test")
        expect(form).to_contain_text("(RMA 4711). That hold stays")
        form.get_by_role("button", name="Hold").click()
        expect(form.get_by_role("status")).to_contain_text("Sent")
    finally:
        worker.thaw()
    expect(card(page, "Holds").locator("[data-label=Reason]")).to_have_text(["RMA 4711", "a quick test"])


def test_a_second_hold_keeps_the_first_even_where_the_preview_cannot_see_it(make_stack, sign_in):
    cluster = make_stack(workers=0).cluster()
    with connect(cluster.service.database_url) as connection:
        unfoldable = EngineVersion(version=ENGINE_VERSION + 1, cluster=cluster.name)
        append_entries(connection, cluster.name, Inventory(node="a"), unfoldable)
    cluster.post({"type": "hold", "node": "a", "reason": "RMA 4711"}, wait=None)
    form = fill_order(sign_in(cluster, "orders"), "Hold", "a quick test", node="a")
    expect(form).to_contain_text("A hold of this name may be among the entries left out. That hold stays")
    form.get_by_role("button", name="Hold").click()
    expect(form.get_by_role("status")).to_contain_text("logged, and not in force yet")
    assert "its --name is" in cluster.run("hold", "a", "--reason=a third", "--wait=0").stderr
    holds = [entry for entry in cluster.get("/entries")["items"] if entry["type"] == "hold"]
    assert len({hold.get("name", hold["actor"]) for hold in holds}) == 3


def test_a_silence_takes_an_xids_number_and_flags_a_mistyped_code_and_a_past_start(fleet, sign_in):
    page = sign_in(fleet, "orders")
    form = fill_order(page, "Silence", "firmware", code="xdi-79", **{"for": "4h"})
    expect(form).to_contain_text("does not know code xdi-79 (did you mean xid-79?)")
    expect(form.get_by_role("button", name="Silence")).to_be_disabled()
    form.locator("[name=code]").fill("79")
    form.locator("[name=from]").fill(f"{datetime.now(UTC) - timedelta(hours=2):%Y-%m-%d %H:%M}")
    expect(form).to_contain_text("Its start has passed")
    expect(form).not_to_contain_text("does not know")
    expect(form.get_by_role("button", name="Silence")).to_be_disabled()
    form.get_by_label("Start it now").check()
    form.get_by_role("button", name="Silence").click()
    expect(form).to_have_count(0)
    fleet.post({"node": "gpu-055", "code": "xid-79"}, {"node": "gpu-054", "code": "xid-179"})
    expect(card(page, "Silences")).to_contain_text("1 fault")
    assert fleet.get("/nodes/gpu-055")["node_action"] == "release"


def test_what_one_order_set_one_order_ends(fleet, sign_in):
    fleet.post({"type": "hold", "node": "gpu-050", "reason": "new fans"})
    page = sign_in(fleet, "orders")
    for button, title in (("Hold", "Holds"), ("Silence", "Silences")):
        form = give_order(page, button, "new fans", node="gpu-[052-055]", device="0,1")
        expect(form).to_have_count(0)
        row = card(page, title).locator("tbody tr", has_text="gpu-052")
        expect(row).to_contain_text("gpu-052, gpu-053, gpu-054, gpu-055")
        give_order(page, "Lift hold" if button == "Hold" else "End silence", "done", row)
        expect(form).to_have_count(0)
    assert [hold["node"] for hold in fleet.get("/holds")["items"]] == ["gpu-050"]
    assert fleet.get("/silences")["items"] == []


def test_the_guards_list_acts_on_many_nodes_at_once(service, sign_in):
    cluster = service.cluster(policy={"guard": {"max_nodes": 1}, "guard_exchange": False})
    dead = ["dead-1", "dead-2", "odd [1], name"]
    cluster.post(fault("first"), *map(fault, dead), *(fault(f"n{number}", code="false") for number in range(120)))
    page = sign_in(cluster, "attention")
    listed = card(page, "kept in service by the guard")
    listed.get_by_role("button", name="false (120)").click()
    form = fill_order(page, "Release", "a false alarm", listed)
    expect(form).to_contain_text("It matches 120 nodes")
    form.get_by_role("button", name="Release").click()
    expect(listed.locator("td a")).to_have_text(dead)
    expect(listed.get_by_role("button", name="Hold")).to_be_disabled()

    listed.get_by_role("button", name="all").click()
    listed.get_by_label("Select dead-2").uncheck()
    give_order(page, "Hold", "really dead", listed)
    expect(listed.locator("td a")).to_have_text(["dead-2"])
    assert [hold["node"] for hold in cluster.get("/holds")["items"]] == ["dead-1", "odd [1], name"]

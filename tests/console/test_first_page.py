"""The first page tells the whole story of each node, and is calm only when all is well."""

from playwright.sync_api import expect

from tests.console.steps import card, fault, give_order, go_to, inventory

ALL_CLEAR = "Nothing needs a person"


def test_an_escalation_shows_the_fault_that_began_it_and_each_step(cluster, sign_in):
    cluster.post(inventory("n1", "r1") | {"checks": True}, fault("n1", code="long-fixed"))
    cluster.post({"type": "release", "node": "n1", "force": True, "reason": "an earlier outage"})
    cluster.post(fault("n1", "RestartNPU", device="1", code="ecc", message="double bit", assertion="once"))
    cluster.post({"type": "repair", "node": "n1", "device": "1", "ok": False, "message": "in use"})
    cluster.post({"type": "repair", "node": "n1", "ok": True})
    cluster.post({"type": "check", "node": "n1", "ok": False, "message": "GPU 1 is slow"})
    page = sign_in(cluster, "attention")
    for place, title in (("attention", "Escalations"), ("node/n1", "Needs a person")):
        go_to(page, place)
        steps = ["reset of device 1: failed (in use)", "reboot: done", "check: failed (GPU 1 is slow)"]
        expect(card(page, title).locator(".tried li")).to_contain_text(steps)
        expect(card(page, title)).to_contain_text("It began withecc on device 1 (double bit)")
        expect(card(page, title)).not_to_contain_text("long-fixed")


def test_a_repair_and_a_check_show_their_deadline_and_the_job_that_they_wait_for(cluster, sign_in):
    def placed(job, device):
        return {"type": "job", "job": job, "nodes": [{"node": "n1", "devices": [device]}]}

    cluster.post(inventory("n1", "r1") | {"checks": True}, placed("in-the-way", "0"), placed("beside-it", "1"))
    cluster.post(fault("n1", "RestartNPU", device="0", assertion="once"))
    page = sign_in(cluster, "attention")
    tasks = card(page, "Repairs and checks")
    deadline = tasks.locator("[data-label=Deadline]")
    expect(tasks.locator("[data-label=Progress] a")).to_have_text(["in-the-way"])
    expect(deadline).to_have_text("none runs")
    cluster.post({"type": "job_end", "job": "in-the-way"})
    expect(deadline.locator("time")).to_have_attribute("datetime", cluster.get("/repairs")["items"][0]["deadline"])
    cluster.post({"type": "repair", "node": "n1", "device": "0", "ok": True})
    expect(card(page, "Out, with no repair")).to_contain_text("follows once jobs have left: beside-it")
    cluster.post({"type": "job_end", "job": "beside-it"})
    expect(deadline.locator("time")).to_have_attribute("datetime", cluster.get("/checks")["items"][0]["deadline"])


def test_it_is_not_all_clear_over_a_held_faulty_node_a_gathering_incident_or_a_red_banner(service, sign_in):
    cluster = service.cluster(policy={"guard": None, "incidents": {"gather": "1h"}})
    cluster.post(*(inventory(f"n{n}", "r1") for n in range(4)), {"type": "hold", "node": "n3", "reason": "a look"})
    page = sign_in(cluster, "attention")
    all_clear = page.get_by_text(ALL_CLEAR)
    expect(all_clear).to_be_visible()

    cluster.post(fault("n3", code="psu"))
    expect(card(page, "Held, with open faults")).to_contain_text("psu")
    expect(all_clear).to_have_count(0)
    give_order(page, "Lift hold", "no time for it")
    expect(page.get_by_text("may not come back without a person")).to_be_visible()
    cluster.post(fault("n3", code="psu", assertion="recover"))
    expect(all_clear).to_be_visible()

    page.context.set_offline(True)
    expect(page.locator("#banners .isolate")).to_be_visible()
    expect(all_clear).to_have_count(0)
    page.context.set_offline(False)
    expect(all_clear).to_be_visible()

    cluster.post(*({"node": f"n{n}", "code": "xid-74", "assertion": "once"} for n in range(3)))
    expect(card(page, "An incident is gathering")).to_contain_text("xid-74 on 3 nodes of rack=r1")
    expect(all_clear).to_have_count(0)


def test_planned_work_is_listed_and_its_nodes_are_not_offered_for_retirement(cluster, sign_in):
    cluster.post(*(inventory(node, "r1") for node in ("off", "worn")), {"node": "worn", "code": "xid-64"})
    cluster.post({"type": "window", "name": "psus", "rack": "r1", "for": "1h", "reason": "new supplies"})
    cluster.post({"node": "off", "code": "node-silent", "level": "PreSeparateNPU"})
    page = sign_in(cluster, "attention")
    for words in ("psus", "under way", "off, worn", "new supplies"):
        expect(card(page, "Planned work")).to_contain_text(words)
    expect(card(page, "Escalations")).to_contain_text("It stays out until its planned work ends")
    expect(card(page, "Silent nodes")).to_have_count(0)
    expect(page.get_by_role("button", name="Retire")).to_have_count(0)


def test_an_overdue_nodes_advice_follows_what_is_under_way(service, sign_in):
    cluster = service.cluster(policy={"guard": None, "checks": {"overdue_after": "1s"}})
    cluster.post(inventory("n1", "r1") | {"checks": True}, fault("n1"))
    advice = card(sign_in(cluster, "attention"), "Escalations").locator(".next")
    expect(advice).to_contain_text("Nothing automatic will bring it back")
    for entry, words in (
        (fault("n1", "RestartNPU", code="hung", assertion="once"), "Its repair is under way"),
        ({"type": "hold", "node": "n1", "reason": "a look"}, "It is held"),
        ({"type": "release", "node": "n1", "reason": "fixed"}, "It is held"),
        ({"type": "unhold", "node": "n1", "reason": "looked"}, "Its check is under way"),
    ):
        cluster.post(entry)
        expect(advice).to_contain_text(words)


def test_a_closed_incident_says_who_closed_it_and_where_its_nodes_stand(service, sign_in):
    cluster = service.cluster(policy={"guard": None, "incidents": {"gather": "0.1s"}})
    cluster.post(*(inventory(f"{rack}{n}", rack) | {"checks": n == 0} for rack in "ab" for n in range(3)))
    cluster.post(*(fault(f"a{n}") for n in range(3)))
    page = sign_in(cluster, "incident/1", service.new_token("operator", cluster.name, f"olga-{cluster.name}"))
    give_order(page, "Close its faults", "switch replaced")
    cluster.post(fault("a2", code="psu"))
    facts = page.locator("main .facts > div")
    for words in (f"Closed byolga-{cluster.name}: switch replaced", "Now isolateda2", "Now cordoneda0", "servicea1"):
        expect(facts.filter(has_text=words)).to_be_visible()

    cluster.post(*(fault(f"b{n}", code="link") for n in range(3)))
    go_to(page, "incident/2")
    expect(page.get_by_role("heading", level=1)).to_have_text("Incident 2open")
    cluster.post(fault("b0", code="link", assertion="recover"))
    for words in ("Closed byitself", "Now isolatedb1, b2"):
        expect(facts.filter(has_text=words)).to_be_visible()

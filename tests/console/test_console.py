"""The console in a real Chromium, on a real service."""

from playwright.sync_api import expect

from tests.console.steps import card, fault, give_order, inventory, orders

MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script><b id="planted">\'&amp;/#?%41'


def test_the_files_need_no_token_and_forbid_outside_and_inline_code(service):
    anonymous = {"Authorization": ""}
    answer = service.http.get("/", headers=anonymous, follow_redirects=True)

    assert answer.url.path == "/console" and answer.status_code == 200
    policy = answer.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "trusted-types 'none'" in policy and "unsafe" not in policy
    assert service.http.get("/console/..%2Froutes.py", headers=anonymous).status_code == 404


def test_signing_in_and_out(cluster, sign_in):
    page = sign_in(cluster, token="wrong")
    expect(page.get_by_role("alert")).to_contain_text("token")
    sign_in(cluster, token=cluster.service.new_token("reporter"))
    expect(page.get_by_role("alert")).to_contain_text("cannot read")

    token = cluster.service.new_token("reader", cluster.name, name=f"rita-{cluster.name}")
    sign_in(cluster, token=token)
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Cluster").locator("option")).to_have_text([cluster.name])
    expect(page.get_by_role("button", name="Silence…")).to_be_disabled()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0

    sign_in(cluster, token=token)
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    cluster.service.http.delete(f"/v1/tokens/rita-{cluster.name}").raise_for_status()
    expect(page.get_by_text("The token is no longer valid")).to_be_visible()


def test_the_map_and_the_decisions_are_live(cluster, sign_in):
    cluster.post(inventory("n10", "r10"), inventory("n2", "r2"), inventory("n1", "r2"))
    page = sign_in(cluster)
    expect(page.locator(".rack .label")).to_have_text(["r2", "r10"])

    cluster.post(fault("n2", device="1", message="fell off the bus"), fault("stray", "SubHealthFault"))

    expect(page.locator(".cells a")).to_have_class(["release", "isolate", "release", "degrade"])
    expect(page.locator("#feed li .badge")).to_have_text(["degrade", "isolate"])
    expect(card(page, "Not in full service").locator("td a")).to_have_text(["n2", "stray"])
    page.get_by_role("button", name="1 isolated").click()
    expect(page.locator(".cells a")).to_have_count(1)
    page.locator(".cells a").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("n2")


def test_a_nodes_page_explains_it_now_and_in_the_past(cluster, sign_in):
    cluster.post(fault("n1", device="1", message="fell off the bus"))
    page = sign_in(cluster, "node/N1")
    expect(card(page, "device 1")).to_contain_text("fell off the bus")
    expect(card(page, "device 1")).to_contain_text("SeparateNPU")

    cluster.post(fault("n1", device="1", assertion="recover"))
    expect(card(page, "Timeline").locator(".badge")).to_have_text(["release", "isolate"])
    expect(card(page, "device 1")).to_have_count(0)

    page.get_by_label("As of").fill("last Tuesday")
    page.keyboard.press("Enter")
    expect(card(page, "Timeline").get_by_role("alert")).to_contain_text("last Tuesday")
    page.get_by_label("As of").fill(cluster.decisions()[0]["time"].replace("T", " ").removesuffix("Z"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("isolate")
    card(page, "Timeline").get_by_role("link", name="#1").click()
    expect(card(page, "Caused by")).to_contain_text("fell off the bus")

    page.goto(page.url.replace("decision/1", "node/nobody"))
    expect(card(page, "Not found")).to_contain_text("nobody")


def test_a_jobs_recoveries_show_their_steps_after_it_ends_too(cluster, sign_in):
    def placed(node):
        return {"type": "job", "job": "llm-7", "nodes": [{"node": node, "devices": ["0", "1"]}]}

    cluster.post(placed("a"), fault("a", device="1"))
    page = sign_in(cluster, "jobs")
    card(page, "Jobs").get_by_role("link", name="llm-7").click()
    expect(card(page, "Recovery 1").locator("li .badge")).to_have_text(["reschedule"])

    cluster.post(placed("b"), {"type": "job_end", "job": "llm-7"})

    expect(page.get_by_role("heading", level=1)).to_contain_text("ended")
    expect(card(page, "Recovery 1").locator("li .badge")).to_have_text(["reschedule", "recovered"])


def test_hold_release_and_silence_are_logged_with_their_reason(cluster, sign_in):
    cluster.post(fault("n1"))
    actor = f"olga-{cluster.name}"
    page = sign_in(cluster, "node/n1", cluster.service.new_token("operator", name=actor))
    title = page.get_by_role("heading", level=1)

    form = give_order(page, "Hold", " ")
    expect(form.get_by_role("alert")).to_contain_text("reason")
    form.locator("[name=for]").fill("soon")
    expect(form.get_by_role("alert")).to_contain_text("for: ")
    form.get_by_role("button", name="Cancel").click()
    assert orders(cluster) == []

    give_order(page, "Hold", "new fans", **{"for": "2h"})
    expect(card(page, "Holds")).to_contain_text("new fans")
    give_order(page, "Release", "cable reseated")
    expect(title).to_contain_text("cordon")
    give_order(page, "Silence", "firmware", code="xid-*")
    expect(page.get_by_text("Silence: logged")).to_be_visible()

    page.get_by_role("link", name="Holds and silences").click()
    expect(card(page, "Silences")).to_contain_text("xid-*")
    give_order(page, "End silence", "flashed")
    expect(page.get_by_text("Nothing is silenced")).to_be_visible()
    give_order(page, "Lift hold", "fans fitted")
    expect(page.get_by_text("No node is held")).to_be_visible()
    expect(give_order(page, "Silence", "a slip").get_by_role("alert")).to_contain_text("at least one pattern")

    assert [(order["type"], order["reason"], order["actor"]) for order in orders(cluster)] == [
        ("hold", "new fans", actor),
        ("release", "cable reseated", actor),
        ("silence", "firmware", actor),
        ("unsilence", "flashed", actor),
        ("unhold", "fans fitted", actor),
    ]
    assert orders(cluster)[0]["for"] == 7200
    assert cluster.get("/nodes/n1")["node_action"] == "release"


def test_names_and_messages_full_of_html_stay_text(cluster, sign_in):
    node, rack, device, job, code, message, reason = (f"{kind} {MARKUP}" for kind in "nrdjcmw")
    cluster.post(
        inventory(node, rack, [device]),
        {"type": "job", "job": job, "nodes": [{"node": node}]},
        fault(node, device=device, code=code, message=message, labels={"note": MARKUP}),
    )
    page = sign_in(cluster)

    def shows(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("#planted, main img, aside img, dialog img, body script").count() == 0

    page.locator(".cells a").hover()
    expect(page.locator(".tip")).to_contain_text(node)
    expect(page.locator("#feed")).to_contain_text(node)
    shows(node, rack, device)
    page.locator(".cells a").click()
    shows(message, node, rack, device, job, code)
    give_order(page, "Hold", reason)
    shows(reason)
    card(page, "Timeline").get_by_role("link", name="#1").click()
    shows("Caused by", message, node)
    page.get_by_role("link", name="Holds and silences").click()
    shows("Silences", reason, node)
    page.get_by_role("link", name="Needs a person").click()
    shows("Jobs in recovery", job)
    page.get_by_role("link", name="Jobs", exact=True).click()
    card(page, "Jobs").first.get_by_role("link", name=job).click()
    shows("Recovery 1", job, node, code)


def test_says_when_the_guard_trips_in_shadow_mode_or_out_of_touch(service, sign_in):
    cluster = service.cluster(policy={"guard": {"max_nodes": 1}, "shadow": True})
    cluster.post(fault("a"), fault("b"))
    page = sign_in(cluster)
    banners = page.locator("#banners")
    expect(banners).to_contain_text("The guard has tripped with 1 node out")
    expect(banners).to_contain_text("Shadow mode")
    expect(card(page, "Not in full service")).to_contain_text("guard holds back isolate")

    page.context.set_offline(True)
    expect(banners).to_contain_text("may be out of date")
    cluster.post(fault("c", "SubHealthFault"))
    page.context.set_offline(False)

    expect(page.locator("#pulse")).to_have_text("live")
    expect(page.locator(".cells a")).to_have_count(3)
    expect(page.locator("#feed li").first).to_contain_text("broken")


def test_sixteen_thousand_nodes_in_a_storm(service, sign_in):
    cluster = service.cluster(policy={"guard": None})
    for start in (0, 8000):
        cluster.post(*(inventory(f"n{n}", f"r{n // 16}") for n in range(start, start + 8000)), wait=120)
    page = sign_in(cluster)
    expect(page.locator(".cells a")).to_have_count(16_000)
    assert page.locator(".map").bounding_box()["height"] < page.viewport_size["height"], "the map fits one screen"

    cluster.post(*(fault(f"n{n}") for n in range(3000)), wait=120)

    expect(page.locator(".cells a.isolate")).to_have_count(3000)
    expect(page.locator("#feed li").first).to_contain_text("#3000")
    assert page.locator("#feed li").count() == page.locator("tbody tr").count() == 100
    page.get_by_label("Find a node").fill("N15999")
    expect(page.locator(".cells a")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("n15999")

import pytest
from playwright.sync_api import expect

from tests.audit.histories import write_lines
from tests.audit.test_events import store
from tests.audit.test_review import POLICY, WEEK, crash, fault, hour, imported, job, node
from tests.audit.test_stopped_jobs import LATER, end, says
from tests.support import Cluster

__all__ = ["imported"]

MARKUP = "<img src=x onerror=alert(1)>" + "x" * 80


@pytest.fixture(scope="module")
def week(service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    history = [*WEEK, (99, {"node": MARKUP, "code": MARKUP, "level": "SeparateNPU"})]
    log = write_lines(folder / "log.jsonl", ({"at": hour(at), **entry} for at, entry in history))
    service.run("import", log, "--cluster", "console-week", "--policy", write_lines(folder / "policy.json", [POLICY]))
    return Cluster(service, "console-week")


def test_the_figures_and_the_plots_follow_the_address(week, sign_in):
    page = sign_in(week, "review?since=all")
    lost = page.locator(".tile", has_text="GPU-hours lost").locator("b")
    expect(lost).to_have_text("116")
    worst = page.locator(".card", has_text="The worst nodes").get_by_role("listitem")
    expect(worst.first).to_have_text("a56mostly psu · 1 outage · 1 interruption")
    widths = [worst.nth(index).locator("i").first.bounding_box()["width"] for index in (0, 1)]
    assert widths[0] == pytest.approx(56 / 12 * widths[1], abs=1)
    first_hours = page.get_by_role(
        "img", name="2026-03-09 00:00 Nodes that were out: 16 Stopped jobs' healthy nodes: 16"
    )
    out, stopped = (bar.bounding_box()["height"] for bar in first_hours.locator("i").all())
    assert out == pytest.approx(stopped, abs=1) and out > 20

    page.get_by_label("Until").fill("2026-03-10")
    page.get_by_role("button", name="Show", exact=True).click()
    expect(lost).to_have_text("68")
    page.reload()
    expect(lost).to_have_text("68")
    page.go_back()
    expect(lost).to_have_text("116")


@pytest.fixture(scope="module")
def jobs(imported):
    names = [f"n{number:02}" for number in range(30)]
    history = [step for name in names for step in (node(name, 8), *fault(170, 171, name))]
    history += [*fault(167, 168.5, "n00"), *fault(335.5, 337, "n00")]  # across last week's ends
    history += [job(200, "llm", "n01", account="team-a"), says(210, "llm", "fault", symptom="hang")]
    history += [says(210, "llm", "progress", recovery=1, stalled_for="1h", unsaved="2h"), end(211, "llm")]
    history += [job(220, "llm", "n02", reschedule="off"), crash(225, "llm"), end(226, "llm"), LATER]
    return imported("console-jobs", history)


def test_last_week_is_monday_to_monday(jobs, sign_in):
    page = sign_in(jobs, "review")
    expect(page.locator(".tile", has_text="GPU-hours lost").locator("b")).to_have_text("12")  # the log's last 7 days
    page.get_by_role("button", name="Last week").click()
    expect(page.get_by_label("Since")).to_have_value("2026-03-16")
    expect(page.get_by_label("Until")).to_have_value("2026-03-23")
    expect(page.locator(".tile", has_text="GPU-hours lost").locator("b")).to_have_text(str(240 + 8 + 24))


def test_a_table_opens_in_full(jobs, sign_in):
    worst = sign_in(jobs, "review?since=all").locator(".card", has_text="The worst nodes")
    expect(worst.get_by_role("link")).to_have_count(10)
    worst.get_by_role("button", name="Show all 30").click()
    expect(worst.get_by_role("link")).to_have_count(30)
    expect(worst).not_to_contain_text("all others")
    expect(worst.get_by_role("button")).to_have_count(0)


def test_lost_work_shows_and_each_job_of_an_id_has_its_own_line(jobs, sign_in):
    page = sign_in(jobs, "review?since=all")
    work = page.locator(".card", has_text="Work lost")
    expect(work).to_contain_text("16 GPU-hours, in the 1 interruption where that is known")
    expect(work).to_contain_text("2, which lost up to 40 GPU-hours")
    expect(page.locator(".card", has_text="By account")).to_contain_text("team-a16mostly hang")
    links = page.locator(".card", has_text="By job").get_by_role("link", name="llm")
    expect(links).to_have_count(2)
    links.first.click()
    expect(page.locator("main")).to_contain_text("team-a")


def test_the_nodes_that_jobs_named_are_listed(cluster, sign_in):
    cluster.post({"type": "node", "node": "a"})
    store(cluster, {"kind": "named", "text": MARKUP, "node_key": "a", "job": "llm"})
    named = sign_in(cluster, "review").locator(".card", has_text="Nodes that jobs named")
    expect(named.locator("td[data-label=Named]")).to_have_text("1")
    expect(named).to_contain_text(MARKUP)


def test_a_retired_node_gives_no_time_to_return(cluster, sign_in):
    cluster.post({"node": "a", "code": "xid-54"})
    cluster.post({"type": "retire", "node": "a", "reason": "sold"})
    page = sign_in(cluster, "review?since=1h")
    expect(page.locator(".tile", has_text="Ended with no person").locator("b")).to_have_text("0%")
    expect(page.locator(".tile", has_text="From fault to return").locator("b")).to_have_text("\N{EN DASH}")


def test_a_bad_period_is_named_and_leaves_no_old_figure(week, sign_in):
    page = sign_in(week, "review?since=all")
    expect(page.locator(".tile").first).to_be_visible()
    page.get_by_label("Since").fill("monday")
    page.keyboard.press("Enter")
    expect(page.locator(".review .error")).to_contain_text("since: 'monday'")
    expect(page.locator(".review .tile")).to_have_count(0)
    page.get_by_label("Since").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator(".review .error")).to_contain_text("'7' has no unit")


def test_names_stay_text_and_fit_a_phone(week, sign_in):
    page = sign_in(week, "review?since=all")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".review").get_by_role("link", name=MARKUP)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_bar_tells_its_time_and_figures_with_no_mouse(week, sign_in):
    page = sign_in(week, "review?since=all")
    bar = page.locator(".bars > div").first
    bar.focus()
    page.mouse.move(0, 0)
    assert "Nodes that were out: 16" in bar.evaluate("bar => getComputedStyle(bar, '::after').content")


def test_a_large_fleets_figures_fit_their_tiles_on_a_phone(week, page, sign_in):
    large = week.get("/review") | {"gpu_hours": 12_345_678}
    page.route("**/review?*", lambda route: route.fulfill(json=large))
    page.set_viewport_size({"width": 390, "height": 800})
    tile = sign_in(week, "review").locator(".tile", has_text="12,345,678")
    assert tile.evaluate("tile => tile.scrollWidth <= tile.clientWidth")


def test_a_long_count_outlasts_the_patience_for_other_requests(week, page, sign_in):
    # Every ordinary request's time is up at once, from the moment that the flag is set.
    page.add_init_script("""const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (ms) =>
            window.hurried && ms < 60_000 ? AbortSignal.abort(new DOMException("", "TimeoutError")) : timeout(ms);""")
    sign_in(week, "fleet")
    expect(page.locator("#pulse")).to_have_text("imported")
    page.evaluate("window.hurried = true")
    expect(page.locator("#banners")).to_contain_text("did not answer in time")
    page.goto(page.url.replace("fleet", "review?since=all"))
    expect(page.locator(".tile", has_text="GPU-hours lost").locator("b")).to_have_text("116")


def test_an_imported_history_is_not_live(week, sign_in):
    page = sign_in(week, "attention")
    expect(page.locator("#banners")).to_contain_text("imported history")
    expect(page.locator("#pulse")).to_have_text("imported")


def test_a_quiet_week(cluster, sign_in):
    page = sign_in(cluster)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_text("Nothing was lost in this period.")).to_be_visible()
    expect(page.get_by_role("button", name="7 days")).to_have_attribute("aria-pressed", "true")


def test_a_return_by_a_timer_is_not_taken_for_the_retirement_after_it(service, sign_in, tmp_path):
    fault = {"at": hour(1), "node": "a", "code": "psu", "level": "SeparateNPU", "ttl": 60}
    log = write_lines(tmp_path / "log.jsonl", [fault, {"at": hour(25), "type": "retire", "node": "a"}])
    service.run("import", log, "--cluster", "retired-later")
    cluster = Cluster(service, "retired-later")
    assert "the node is back after" in " ".join(cluster.run("explain", "a").stdout.split())
    expect(sign_in(cluster, "node/a").locator(".timeline")).to_contain_text("The node came back after")

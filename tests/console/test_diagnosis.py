"""A job's diagnosis, and a node's accusations."""

from random import Random

import pytest
from playwright.sync_api import expect

from faultledger.embedded.demo import runner_findings
from tests.console.steps import card

pytestmark = pytest.mark.slow

NODES = [f"gpu-{number:02d}" for number in range(1, 13)]
DEVICES = list(map(str, range(8)))
MARKUP = "<img src=x onerror=alert(1)>"


def placement(job="llm", **more):
    return {"type": "job", "job": job, "nodes": [{"node": node, "devices": DEVICES} for node in NODES], **more}


def hang(message):
    return runner_findings.hang("llm", NODES, message, Random(1))


def fits_its_width(page):
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_hang_shows_who_waited_for_whom_while_it_lasts_and_after_the_job(cluster, sign_in):
    cluster.post(placement())
    page = sign_in(cluster, "job/llm")
    expect(card(page, "Recoveries")).to_be_visible()
    expect(card(page, "Diagnosis")).to_have_count(0)

    notice = hang("notice")
    notice["diagnosis"]["stacks"][0] = {"who": "rank 13 on gpu-02", "named": True, "frames": [MARKUP + "x" * 250]}
    cluster.post(notice | {"diagnosis": notice["diagnosis"] | {"more_stacks": 3}})
    diagnosis = card(page, "Diagnosis")
    expect(diagnosis).to_contain_text("It stands still")
    wait = diagnosis.get_by_role("row").filter(has_text="tensor_parallel").get_by_role("cell")
    expect(wait).to_have_text(
        ["ranks 8-12, 14-15 on gpu-02", "rank 13 on gpu-02", "all_reduce 88214 of tensor_parallel"]
    )
    expect(diagnosis.get_by_text(MARKUP)).to_be_visible()
    expect(diagnosis.get_by_text("average_loss")).to_be_hidden()
    diagnosis.locator("summary").filter(has_text="ranks 0-7").click()
    expect(diagnosis.get_by_text("average_loss")).to_be_visible()
    expect(diagnosis).to_contain_text("left out 3 more stacks")
    fits_its_width(page)

    cluster.post(hang("fault"), {"type": "job_end", "job": "llm"})
    expect(diagnosis.locator("summary").filter(has_text="hang")).to_contain_text(["as a fault", "only noticed"])
    expect(diagnosis).not_to_contain_text("It stands still")

    cluster.post(placement(user="another"))
    expect(page.get_by_text("another")).to_be_visible()
    expect(diagnosis).to_have_count(0)
    assert cluster.run("verify").returncode == 0


def test_a_slow_node_heads_the_step_times_and_its_page_has_what_jobs_said_of_it(cluster, sign_in):
    cluster.post(*({"type": "node", "node": node, "devices": DEVICES, "checks": True} for node in NODES))
    cluster.post(placement(), runner_findings.slow_node("llm", NODES, Random(1)))
    page = sign_in(cluster, "job/llm")
    rows = card(page, "Diagnosis").locator("tbody tr")
    expect(rows.first.get_by_role("cell")).to_have_text(["gpu-02", "2.05 s", "14% longer", ""])
    page.get_by_role("button", name="Show more (4 left)").click()
    expect(rows).to_have_count(len(NODES))

    rows.first.get_by_role("link").click()
    accusations = card(page, "Accusations")
    expect(accusations).to_contain_text("No accusation counts against it")
    cluster.post(hang("fault"))
    cluster.post(placement())
    cluster.post(hang("fault"))
    expect(accusations).to_contain_text("It is accused by 1 job, and that is neither proved nor cleared")
    cluster.post({"type": "job_end", "job": "llm"})
    expect(accusations.locator(".badge")).to_have_text(["unproved", "accused", "named", "named", "named"])
    expect(accusations).to_contain_text("1 accusation on record, none of them proved")
    fits_its_width(page)
    accusations.get_by_role("link", name="llm").first.click()
    expect(card(page, "Diagnosis")).to_contain_text("reported as a fault")

    page.goto(f"{cluster.service.api_url}/console#/{cluster.name}/node/gpu-03")
    expect(card(page, "Timeline")).to_be_visible()
    expect(accusations).to_have_count(0)

"""The spec is true of the service, and its page works with no internet."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.api.checks import report
from tests.support import Cluster, need_program

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,ignored_auth"
)


@pytest.mark.slow
def test_schemathesis_finds_no_5xx_and_no_breach_of_the_schema(stack, tmp_path):
    """SCHEMATHESIS_EXAMPLES and SCHEMATHESIS_SEED make a longer or another run."""
    Cluster(stack, "default").post(
        {"type": "node", "node": "spare", "devices": ["0"]},
        {"type": "job", "job": "llm", "nodes": [{"node": "gpu-1", "devices": ["0"]}], "strategies": ["recover"]},
        report(code="xid-48", device="0"),
        {"type": "hold", "node": "gpu-1", "reason": "test", "for": "1h"},
        {"type": "silence", "node": "lab-*", "reason": "test", "for": "1h"},
    )
    examples = os.environ.get("SCHEMATHESIS_EXAMPLES")
    token = stack.new_token("admin", name="schemathesis")
    options = {
        "--header": f"Authorization: Bearer {token}",
        "--checks": CHECKS,
        "--phases": "examples,coverage,fuzzing" if examples else "examples,fuzzing",
        "--max-examples": examples or "10",
        "--seed": os.environ.get("SCHEMATHESIS_SEED", "1"),
        "--suppress-health-check": "all",
        "--request-timeout": "90",
    }
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{stack.api_url}/openapi.json", "--no-color"]
        + [word for pair in options.items() for word in pair],
        env={
            **os.environ,
            "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py")),
            "NO_PROXY": "*",
        },
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert stack.client(token).get("/v1/whoami").is_success, "its token has to last the whole run"
    assert "request failed" not in stack.apis[0].log()


def test_the_spec_s_examples_are_accepted(service, cluster):
    paths = service.http.get("/openapi.json").json()["paths"]
    for method, path in (("post", "/entries"), ("post", "/reports"), ("put", "/policy")):
        body = paths["/v1/clusters/{cluster}" + path][method]["requestBody"]
        answer = cluster.http.request(method, path, json=body["content"]["application/json"]["example"])
        assert answer.json()["accepted"] == 1


def test_a_resync_and_a_skip_are_described_by_what_they_answer(service, cluster):
    spec = service.http.get("/openapi.json").json()
    answered = cluster.http.post("/resync").json()
    for path in ("/resync", "/skip"):
        described = spec["paths"]["/v1/clusters/{cluster}" + path]["post"]["responses"]["202"]
        name = described["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        assert spec["components"]["schemas"][name]["required"] == list(answered) == ["position"]


@pytest.mark.slow
def test_the_docs_render_from_this_server_alone(service):
    elsewhere = []

    def only_here(route):
        if route.request.url.startswith(service.api_url + "/"):
            route.continue_()
        else:
            elsewhere.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"))
        page = browser.new_page()
        page.set_default_timeout(90_000)
        page.route("**/*", only_here)
        page.goto(service.api_url + "/docs")
        page.get_by_text("Append reports").click()
        page.get_by_text("GPU has fallen off the bus").wait_for()
        assert page.locator(".errors-wrapper").count() == 0
        browser.close()
    assert elsewhere == []

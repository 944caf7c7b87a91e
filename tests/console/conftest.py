from collections.abc import Callable, Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.support import Cluster, need_program

PATIENCE_MS = 60_000
# Chromium looks up its maker's hosts at every start.
_LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    chromium = need_program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_LOOPBACK_ONLY)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test if a script raises, breaks the content policy, opens an alert or asks another host."""
    trouble: list[str] = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("pageerror", lambda error: trouble.append(str(error)))
        opened.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        opened.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        opened.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or trouble.append(request.url))
        yield opened
    assert trouble == []


@pytest.fixture
def sign_in(page: Page) -> Callable[..., Page]:
    def to(cluster: Cluster, place: str = "fleet", token: str | None = None) -> Page:
        page.goto(f"{cluster.service.api_url}/console#/{cluster.name}/{place}")
        page.get_by_label("Token").fill(token or cluster.service.token)
        page.get_by_role("button", name="Sign in").click()
        return page

    return to

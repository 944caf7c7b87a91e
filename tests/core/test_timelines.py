"""Every timeline, in the docs and in timelines/. `notation` says how they are written and rewritten."""

import pytest

from tests.core.notation import run, timelines


@pytest.mark.parametrize("reloading", [False, True], ids=["", "reloading"])
@pytest.mark.parametrize("text", [pytest.param(text, id=f"{page.stem}: {title}") for page, title, text in timelines()])
def test_timeline(text, reloading):
    assert run(text, reloading=reloading) == text

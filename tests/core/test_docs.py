"""The defaults and diagram in the docs are the product's."""

import re
from pathlib import Path

import yaml

from faultledger.core.features import FEATURES
from faultledger.core.jobs.recovery.table import diagram
from faultledger.core.policy import SECTIONS, builtin_defaults, compile_policy
from tests.core.notation import timelines

DOCS = Path(__file__).parents[2] / "docs"
POLICY_PAGE = (DOCS / "policy.md").read_text()


def as_typed(text):
    return yaml.load(text, Loader=yaml.BaseLoader)


def test_every_filter_has_a_timeline():
    titles = {re.sub(r"\W", "_", title.lower().removeprefix("the ").removeprefix("a ")) for _, title, _ in timelines()}
    filters = {kind.__module__.rpartition(".")[2] for feature in FEATURES for kind in feature.filters}
    titled = {"windows": "planned_work", "silences": "silence", "doubt": "silent_nodes"}
    assert {titled.get(name, name) for name in filters - {"detection"}} | {"guard", "probation"} <= titles


def test_the_listed_defaults_are_the_defaults():
    listed = as_typed(re.search(r"```yaml\n(unknown_level.*?)```", POLICY_PAGE, re.DOTALL)[1]) | {
        "repair_timeout": None
    }
    assert listed.keys() == builtin_defaults().keys()
    documented, builtin = compile_policy(listed), compile_policy({})
    assert (documented.unknown_level, documented.shadow) == (builtin.unknown_level, builtin.shadow)
    for section in SECTIONS:
        assert section.form.read(listed[section.key]) == section.form.read(section.default)


def test_the_state_diagram_is_the_transition_table():
    assert f"```mermaid\n{diagram()}\n```" in (DOCS / "jobs.md").read_text(), f"paste into docs/jobs.md:\n{diagram()}"


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"

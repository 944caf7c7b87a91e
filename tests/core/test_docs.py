"""The timelines, defaults and diagram in the docs are the product's."""

import re
from pathlib import Path

import pytest
import yaml

from faultledger.core.pipeline import RULES
from faultledger.core.policy import builtin_defaults, compile_policy
from faultledger.core.recovery.table import diagram
from tests.core.timeline import Timeline

DOCS = Path(__file__).parents[2] / "docs"
POLICY_PAGE = (DOCS / "policy.md").read_text()
RULE_PAGES = POLICY_PAGE + "".join((DOCS / page).read_text() for page in ("repairs.md", "incidents.md"))
TIMELINES = [
    (section.partition("\n")[0], text)
    for section in re.split(r"^#+ ", RULE_PAGES, flags=re.MULTILINE)
    for text in re.findall(r"```timeline\n(.*?)```", section, re.DOTALL)
]


def as_typed(text):
    return yaml.load(text, Loader=yaml.BaseLoader)


@pytest.mark.parametrize("text", [text for _, text in TIMELINES], ids=[title for title, _ in TIMELINES])
def test_timeline(text):
    lines = text.splitlines()
    timeline = Timeline(**(as_typed(lines.pop(0))["policy"] if text.startswith("policy") else {}))
    expected = []
    for at, rest in (line.split(maxsplit=1) for line in lines):
        if rest.startswith("=>"):
            expected.append((int(at), rest.removeprefix("=> ")))
        else:
            fields = as_typed(rest)
            timeline.add(int(at), **fields | {key: int(fields[key]) for key in ("time", "from") if key in fields})
    timeline.until(7200)
    if "=> overdue" not in text:
        timeline.decisions = [decision for decision in timeline.decisions if decision["action"] != "overdue"]
    targets = ["/".join(filter(None, (d.get("node"), d.get("device")))) for d in timeline.decisions]
    assert [
        (d["at"], f"{d['action']} {t}".strip()) for d, t in zip(timeline.decisions, targets, strict=True)
    ] == expected


def test_every_rule_has_a_timeline():
    rules = Path(__file__).parents[2].glob("service/faultledger/core/rules/[a-z]*.py")
    assert {file.stem for file in rules} - {"open_faults"} <= {
        re.sub(r"\W", "_", title.lower().removeprefix("the ").removeprefix("a ")) for title, _ in TIMELINES
    }


def test_the_listed_defaults_are_the_defaults():
    listed = as_typed(re.search(r"```yaml\n(unknown_level.*?)```", POLICY_PAGE, re.DOTALL)[1]) | {
        "repair_timeout": None
    }
    assert listed.keys() == builtin_defaults().keys()
    documented, builtin = compile_policy(listed), compile_policy({})
    assert (documented.unknown_level, documented.shadow) == (builtin.unknown_level, builtin.shadow)
    for section in (rule.section for rule in RULES if rule.section):
        assert section.read(listed[section.key]) == section.read(section.default)


def test_the_state_diagram_is_the_transition_table():
    assert f"```mermaid\n{diagram()}\n```" in (DOCS / "jobs.md").read_text(), f"paste into docs/jobs.md:\n{diagram()}"


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"

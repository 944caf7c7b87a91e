"""docs/agent.md says what the code does, and its share of the real trace is the trace's."""

import json
import re
from collections import Counter
from pathlib import Path

from faultledger.model.agent_codes import AGENT_CODES
from faultledger.model.catalogue import builtin_codes
from faultledger.node.checks import built_in
from faultledger.node.settings import AgentSettings, load_settings

PAGE = (Path(__file__).parents[2] / "docs/agent.md").read_text()
CHECKS = built_in(AgentSettings())


def table(first_heading):
    lines = PAGE[PAGE.index(f"| {first_heading} |") :].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip().replace("`", "") for cell in line.split("|")[1:-1]] for line in lines]


def test_the_service_knows_the_codes_of_the_checks():
    assert set(AGENT_CODES) == {code.name for check in CHECKS for code in check.codes} - builtin_codes().keys()


def test_the_table_of_checks():
    assert [row[:4] for row in table("Check, and seconds between scans")] == [
        [
            f"{check.name}, {check.every:g}" if code is check.codes[0] else "",
            code.name,
            code.level.name + ", reboot" * code.reboot,
            str(code.scans),
        ]
        for check in CHECKS
        for code in check.codes
    ]


def test_the_example_settings_load_and_show_every_key(tmp_path):
    example = re.search("```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    (tmp_path / "agent.toml").write_text(example)
    assert len(load_settings(tmp_path / "agent.toml").commands) == 2
    assert [key for key in AgentSettings.__struct_encode_fields__ if key not in example] == []


def test_the_share_of_the_real_trace(shared):
    reports = map(json.loads, (shared / "data/infinitehbd/reports.jsonl").read_text().splitlines())
    opened = (report["code"].partition("/") for report in reports if report["assertion"] == "occur")
    faults = Counter(kind for level, _, kind in opened if level == "Hardware Failure")
    rows = table("Kind in the trace")
    assert {kind: int(count) for kind, count, _ in rows} == faults

    codes = {code.name for check in CHECKS for code in check.codes}
    assert {seen_by for _, _, seen_by in rows} <= codes | {"the kernel log", "none"}
    by_checks = sum(faults[kind] for kind, _, seen_by in rows if seen_by in codes)
    by_any = sum(faults[kind] for kind, _, seen_by in rows if seen_by != "none")
    total = faults.total()
    assert f"**{by_checks} of {total} ({by_checks / total:.1%})**" in PAGE
    assert f"**{by_any} ({by_any / total:.1%})**" in PAGE
    assert by_checks >= 0.9 * total

"""The one notation for timelines, in the docs and in timelines/*.md. To rewrite their expectations:

    .venv/bin/python -m tests.core.notation

A timeline is a fenced block. Each line starts with a second of log time, and has an entry or, after `=>`, a decision.
These lines may come first:

    policy: {...}
    until: SECONDS      when the clock stops; 7200 by default
    watch: [ACTION]     the decisions that are listed; by default all but `overdue`
    show: [FIELD]       listed with each decision that has them
"""

import json
import re
from pathlib import Path

from faultledger.formats.policy_file import read_document
from tests.core.timeline import Timeline

ROOT = Path(__file__).parents[2]
PAGES = sorted([*(ROOT / "docs").glob("*.md"), *Path(__file__).with_name("timelines").glob("*.md")])
BLOCK = re.compile(r"(?<=```timeline\n)(.*?)(?=```)", re.DOTALL)


def timelines():
    """Each with its page and the heading above it."""
    for page in PAGES:
        for section in re.split(r"^#+ ", page.read_text(), flags=re.MULTILINE):
            for text in BLOCK.findall(section):
                yield page, section.partition("\n")[0], text


def run(text, *, reloading=False):
    """The timeline again, with the decisions that the engine makes in the place of those that it lists."""
    given = [line for line in text.splitlines() if not re.match(r"\S+ +=>", line)]
    lines = [line for line in given if not line[0].isdigit()]
    options = read_document("\n".join(lines).encode(), "options") or {}
    timeline = Timeline(**options.get("policy", {}))
    for line in given[len(lines) :]:
        at, entry = line.split(maxsplit=1)
        fields = read_document(entry.encode(), "entry")
        times = {key: float(fields[key]) for key in ("time", "from", "since") if key in fields}
        lines += [*_listed(timeline.until(float(at)), options), line]
        lines += _listed(timeline.add(float(at), **fields | times), options)
        if reloading:
            timeline.reload()
    lines += _listed(timeline.until(float(options.get("until", 7200))), options)
    return "".join(f"{line}\n" for line in lines)


def _listed(decisions, options):
    for decision in decisions:
        action = decision["action"]
        if action in options["watch"] if "watch" in options else action != "overdue":
            target = "/".join(filter(None, (decision.get("node"), decision.get("device"))))
            shown = [f"{key}={_plain(decision[key])}" for key in options.get("show", ()) if key in decision]
            yield " ".join(filter(None, (f"{decision['at']:<4.12g} =>", action, target, *shown)))


def _plain(value):
    return json.dumps(value, separators=(",", ":")).replace('"', "")


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(BLOCK.sub(lambda found: run(found[0]), page.read_text()))

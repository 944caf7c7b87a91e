import json
import subprocess
import sys

from faultledger.cli.common import decision_line, print_json, print_table

HOSTILE = "[bold red]x[/] [/oops] :smile: \x1b[2J\x9b1m\r\n\u202egpj"
SHOWN = r"[bold red]x[/] [/oops] :smile: \x1b[2J\x9b1m\r\n\u202egpj"


def test_a_reports_text_is_neither_markup_nor_control_codes(capsys):
    print_table([HOSTILE], [[HOSTILE], [[HOSTILE]]], title=HOSTILE)
    assert [line.strip() for line in capsys.readouterr().out.strip().split("\n")] == [SHOWN] * 4
    decision = {"seq": 1, "time": "2026-03-14T09:30:00.120000Z", "action": "isolate", "node": HOSTILE, "device": "3"}
    line = decision_line(decision | {"reason": HOSTILE, "shadow": True})
    assert line.split() == f"1 2026-03-14 09:30:00Z isolate {SHOWN}/3 (shadow) {SHOWN}".split()


def test_json_keeps_the_text_and_is_as_harmless(capsys):
    print_json({"reason": HOSTILE})
    line = capsys.readouterr().out.removesuffix("\n")
    assert json.loads(line) == {"reason": HOSTILE}
    assert line.isprintable()


def test_a_large_job_takes_one_short_line():
    decision = {"seq": 9, "time": "2026-03-14T09:30:00Z", "action": "reschedule", "job": "j", "recovery": 2}
    line = decision_line(decision | {"ranks": list(range(8000)), "spares": ["s", None]})
    assert line.endswith("job j #2  ranks: 0, 1, 2, 3, 4, 5, 6, 7 and 7,992 more  spares: s, -")


def test_the_shared_parts_load_no_heavy_library():
    code = "import sys, faultledger.cli.common; print({'httpx', 'rich', 'sqlalchemy', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

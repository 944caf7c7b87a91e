"""The built-in catalogue, as it acts on what the readers give."""

import re
from pathlib import Path

import pytest

from faultledger.model.catalogue import builtin_codes
from faultledger.model.times import to_micros
from tests.formats.reading import decided, utc

GPU = "0000:9b:00"
TIME = "2026-03-01T00:00:00Z"
NEXT_DAY = to_micros(utc("2026-03-02T00:00"))


def as_kernel_line(kind, number):
    start = f"NVRM: Xid (PCI:{GPU})" if kind == "xid" else "nvidia-nvswitch0: SXid (PCI:0000:05:00.0)"
    return f"{TIME} n1 kernel: {start}: {number}, what happened\n"


def as_table(kind, number):
    return f"time,node,device,code,assertion\n{TIME},n1,{GPU if kind == 'xid' else ''},{kind}-{number},once\n"


@pytest.mark.parametrize("spell", [as_kernel_line, as_table])
@pytest.mark.parametrize(
    ("kind", "numbers", "actions"),
    [
        ("xid", [37, 44, 93, 141, 160, 162], []),
        ("xid", [8, 39, 80, 135], ["degrade", "release"]),
        ("xid", [149, *range(167, 176)], ["isolate", "repair", "overdue"]),
        ("xid", [154, 159], ["cordon", "repair", "overdue"]),
        ("sxid", [10005, 11012, 22013], []),
        ("sxid", [10004], ["degrade", "release"]),
        ("sxid", [10006, 20034, 23017, 26006], ["isolate", "repair", "overdue"]),
    ],
)
def test_what_a_number_alone_leads_to(tmp_path, spell, kind, numbers, actions):
    found = {
        number: [action for action, _, _ in decided(tmp_path, spell(kind, number), until=NEXT_DAY)]
        for number in numbers
    }
    assert found == dict.fromkeys(numbers, actions)


def test_a_switch_is_mended_by_a_reboot_even_if_a_source_names_it(tmp_path):
    report = {"node": "n1", "device": "0000:05:00", "code": "sxid-20034", "assertion": "once"}
    assert decided(tmp_path, [report])[-1] == ("repair", "n1", None)


def test_no_ttl_can_end_a_fault_that_its_line_calls_fatal():
    told_by_line = re.compile(r"sxid-.*|xid-(14[4-9]|150|154)")
    assert [code for code, entry in builtin_codes().items() if told_by_line.fullmatch(code) and "ttl" in entry] == []


def test_the_docs_list_every_xid_and_sxid_as_it_is():
    listed, kind = {}, None
    for line in (Path(__file__).parents[2] / "docs" / "policy.md").read_text().splitlines():
        kind = heading[1] if (heading := re.match(r"\| `(s?xid)-` ", line)) else kind if line else None
        if kind and (row := re.fullmatch(r"\| ([\d, \u2013]+) \| `(\w+)` \|(.*)\|", line)):
            terms = {"level": row[2], **dict(re.findall(r"`(\w+): (\w+)`", row[3]))}
            for first, last in re.findall(r"(\d+)(?:\u2013(\d+))?", row[1]):
                listed |= {f"{kind}-{number}": terms for number in range(int(first), int(last or first) + 1)}
    assert listed == {
        code: {key: "true" if value is True else value for key, value in entry.items() if key != "description"}
        for code, entry in builtin_codes().items()
        if "xid-" in code
    }

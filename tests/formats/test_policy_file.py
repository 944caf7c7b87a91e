import json
import subprocess
import sys

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from faultledger.core.policy import PolicyError, builtin_defaults, compile_policy, policy_schema
from faultledger.formats.policy_file import MAX_BYTES, PolicyFileError, dump_policy, load_policy, read_policy

TEXT = """\
# für die Nachtschicht
shadow: yes
codes:
  80E01801: SeparateNPU
  010001001: {level: NotHandleFault, ttl: 90}
  1e5: SubHealthFault
frequency:
  - name: 007
    codes: [80E01801, 010001001, 81078603, no]
    times: 2
    within: 1d
    release_after: null
guard:
  max_share: 0.05
"""
POLICY = {
    "shadow": True,
    "codes": {"80E01801": "SeparateNPU", "010001001": {"level": "NotHandleFault", "ttl": 90}, "1e5": "SubHealthFault"},
    "frequency": [
        {
            "name": "007",
            "codes": ["80E01801", "010001001", "81078603", "no"],
            "times": 2,
            "within": "1d",
            "release_after": None,
        }
    ],
    "guard": {"max_share": 0.05},
}
SAVED_AS = {
    "utf-8": TEXT.encode(),
    "with a BOM": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 with no BOM": TEXT.encode("utf-16-be"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "indented with tabs": TEXT.replace("  ", "\t").encode(),
    "tabs after colons": TEXT.replace(": ", ":\t").encode(),
    "tabs on blank lines": TEXT.replace("\nguard", "\n\t\n\t# comment\nguard").encode(),
    "with document markers": f"---\n{TEXT}...\n---\n".encode(),
    "JSON": json.dumps(POLICY, separators=(",", ":")).encode(),
    "JSON with tabs, from PowerShell": json.dumps(POLICY, indent="\t").replace("\n", "\r\n").encode("utf-16"),
}
quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def refusal(text: str | bytes) -> str:
    with pytest.raises(PolicyFileError) as caught:
        read_policy(text if isinstance(text, bytes) else text.encode(), "p.yaml")
    return str(caught.value)


@pytest.mark.parametrize("form", SAVED_AS)
def test_codes_stay_as_typed_however_the_file_was_saved(form):
    assert read_policy(SAVED_AS[form]) == POLICY


@pytest.mark.parametrize("text", ["", "\n", "# nothing yet\n", "---\n", "{}", "null", "\ufeff"])
def test_an_empty_file_is_the_defaults(text):
    assert read_policy(text.encode()) == {}


def test_json_keeps_an_unquoted_code_and_a_character_in_two_escapes():
    text = r'{"echo": [{"cause": [80E01801], "echoes": [1], "within": 5}], "codes": {"a": {"description": "%s"}}}'
    policy = read_policy((text % r"\ud83d\udd25 \\ud83d \/").encode())
    assert policy["echo"] == [{"cause": ["80E01801"], "echoes": ["1"], "within": 5}]
    assert policy["codes"]["a"]["description"] == "\U0001f525 \\ud83d /"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("guard:\n  # max_share: 0.2\n", "line 1: guard:"),
        ("shadow: true\r\nguard:   # max_share: 0.2\r\n\r\nself_heal: 5s", "line 2: guard:"),
        ("guard:\n  max_share: 0.2\n  max_rate:\n    # nodes: 5\n", "line 3: guard.max_rate:"),
        ("codes:\n  xid-79:\n  #  level: NotHandle\n", "line 2: codes.xid-79:"),
        ("frequency:\n- name: a\n  codes: [x]\n  times: 2\n  within: 1h\n  release_after:\n", "release_after:"),
        ("{checks: , shadow: true}", "line 1: checks:"),
        ("{checks}", "line 1: checks:"),
        ("checks: &shared\nladder: *shared", "line 1: checks:"),
    ],
)
def test_a_key_with_nothing_under_it_is_refused(text, place):
    assert f"{place} has nothing under it" in refusal(text) and "`null`" in refusal(text)


def test_an_item_whose_lines_are_commented_out_is_refused():
    assert "line 2: echo[0]: has nothing after its `-`" in refusal("echo:\n  - # cause: [a]\n")


@pytest.mark.parametrize("text", ["guard: null", "guard: ~", "guard:\n  null", '{"guard": null}'])
def test_a_null_that_is_written_turns_a_rule_off(text):
    assert read_policy(text.encode()) == {"guard": None}


def test_await_apply_is_read_as_a_boolean_or_a_word():
    assert [read_policy(b"await_apply: " + word)["await_apply"] for word in (b"no", b"auto")] == [False, "auto"]


def test_aliases_and_merges_work():
    policy = read_policy(b"codes:\n  a: &bad {level: SeparateNPU, ttl: 5}\n  b: *bad\n  c: {ttl: 9, <<: *bad}\n")
    assert policy["codes"]["b"] == {"level": "SeparateNPU", "ttl": 5}
    assert policy["codes"]["c"] == {"level": "SeparateNPU", "ttl": 9}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("shadow: true\nfrequncy: []", ["line 2", "did you mean 'frequency'"]),
        (TEXT.replace("SeparateNPU", "SeperateNPU"), ["line 4", "codes.80E01801", "did you mean 'SeparateNPU'"]),
        (TEXT.replace("1d", "1 dya"), ["line 11", "frequency[0].within", "not a duration"]),
        (TEXT.replace("    times: 2\n", ""), ["line 8", "frequency[0].times", "is required"]),
        ('{\n"guard": {\n"max_node": 1}}', ["line 3", "did you mean 'max_nodes'"]),
        ("guard: null\nshadow: true\nguard: {}", ["line 3", "twice, first on line 1"]),
        ("codes:\n  xid-1: Separate\n  XID-1: NotHandle", ["line 3", "twice, first on line 2"]),
        ('{"shadow": true,\n"shadow": false}', ["line 2", "twice"]),
        ("frequency:\n  - codes: [*]", ["line 2", 'write "*"']),
        ("codes:\n  [0x1,2,na,na]: Separate", ["line 2", "quote a code"]),
        ("codes:\n  a: Separate\n\tb: Separate", ["line 3", "tab"]),
        ("codes: {a: Separate\nshadow: true", ["not valid YAML", "line 1"]),
        ("shadow: true\n---\nshadow: false", ["line 3", "second document"]),
        ('{\n// mine\n"shadow": true}', ["line 3", "// starts no comment"]),
        ("shadow:\xa0true\nguard: null", ["line 2", "no-break space"]),
        ("- shadow", ["line 1", "must be a mapping"]),
        ("shadow: !!python/name:os.getcwd ''", ["line 1", "tags"]),
        ("codes: &loop {a: *loop}", ["line 1", "no finished anchor"]),
        ('codes: {"a\\0": Separate}', ["NUL"]),
        ("shadow: true\n# \x07", ["line 2", "control character"]),
        (b"shadow: true\n# f\xfcr", ["line 2", "UTF-8"]),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(text, parts):
    message = refusal(text)
    assert message.startswith("p.yaml")
    assert [part for part in parts if part not in message] == []


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PolicyFileError, match=r"none\.yaml: cannot be read: No such file"):
        load_policy(tmp_path / "none.yaml")


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)
TOO_MUCH = {
    "aliases that multiply": (LAUGHS, "aliases are expanded"),
    "aliases of long text": (f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 100_000}]", "aliases are expanded"),
    "aliases that nest": ("a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 5000)), "nested"),
    "brackets": ("codes: " + "[" * 1_000_000, "nest"),
    "dashes": ("- " * 1_000_000, "nested"),
    "size": ("#" * (MAX_BYTES + 1), "larger than 4 MiB"),
    "blanks before an error": ("a: [" + " " * 1_000_000 + "b: c: d", "not valid YAML"),
}
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from faultledger.formats.policy_file import PolicyFileError, read_policy
try:
    read_policy(sys.stdin.buffer.read())
except PolicyFileError as error:
    print(error)
"""


@pytest.mark.parametrize("case", TOO_MUCH)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(case):
    text, cause = TOO_MUCH[case]
    done = subprocess.run([sys.executable, "-c", CAPPED], input=text, capture_output=True, text=True, check=True)
    assert cause in done.stdout
    assert len(done.stdout) < 1000


def test_the_dump_reads_back_the_same_here_and_in_plain_yaml():
    for policy in (POLICY, builtin_defaults()):
        assert read_policy(dump_policy(policy).encode()) == policy == yaml.safe_load(dump_policy(policy))


codes = st.text("0123456789Ee.xX_:-+ ~#[],<é\U0001f525", min_size=1, max_size=10).map(str.strip).filter(bool)


@quick
@given(codes, st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), st.booleans())
def test_any_code_and_description_survive_yaml_and_json(code, description, escaped):
    policy = {
        "codes": {code: {"description": description}},
        "duration": [{"codes": [code], "after": 1, "level": "Separate"}],
    }
    assert read_policy(dump_policy(policy).encode()) == policy
    assert read_policy(json.dumps(policy, ensure_ascii=escaped).encode()) == policy


pieces = st.sampled_from(
    [*"[]{}:,-?&*!|>'\"%@`#\t\n \\\0\x85", "&a ", "*a", "<<: ", "---\n", "null", "!!str ", "\\ud800"]
)


@quick
@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.integers(0, 12), pieces), max_size=4), st.binary(max_size=2))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(edits, tail):
    text = TEXT
    for start, cut, piece in edits:
        text = text[:start] + piece + text[start + cut :]
    try:
        policy = read_policy(text.encode() + tail, "p.yaml")
    except PolicyFileError as error:
        assert str(error).startswith("p.yaml") and error.reason
    else:
        assert compile_policy(json.loads(json.dumps(policy))).user == policy


def test_the_json_schema_takes_the_defaults_and_refuses_what_the_compiler_refuses():
    validator = jsonschema_rs.Draft202012Validator(policy_schema())
    validator.validate(builtin_defaults())
    for wrong in (
        {"gaurd": {}},
        {"ladder": {"repairs": 0}},
        {"echo": [{"cause": ["a"]}]},
        {"codes": {"a": {"ttl": []}}},
    ):
        assert not validator.is_valid(wrong)
        with pytest.raises(PolicyError):
            compile_policy(wrong)

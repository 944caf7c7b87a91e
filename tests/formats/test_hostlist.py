import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultledger.errors import UserError
from faultledger.formats.budget import OverBudget, one_request
from faultledger.formats.fields.hostlist import MAX_HOSTS, compress, expand

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu-017", "gpu-017"),
        ("gpu-[008-011]", "gpu-008 gpu-009 gpu-010 gpu-011"),
        ("n[9-11]", "n9 n10 n11"),
        ("n[99-101,007]", "n99 n100 n101 n007"),
        ("n[09-10],login1", "n09 n10 login1"),
        ("r[1-2]n[3,5].example", "r1n3.example r1n5.example r2n3.example r2n5.example"),
        ("b, a\n c[1, 2],", "b a c1 c2"),
        ("B,n[1-2],b,n2", "B n1 n2"),
        ("[0-2]", "0 1 2"),
        ("a[1][02]b[3-4][5]c[6,7]", "a102b35c6 a102b35c7 a102b45c6 a102b45c7"),
        ("0000:9b:00.0", "0000:9b:00.0"),
        (["a", "b[1-2]"], "a b1 b2"),
    ],
)
def test_names_come_in_order_and_once(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "empty"),
        ("n[1-4", "brackets"),
        ("n1-4]", "brackets"),
        ("n[[1-2]]", "brackets"),
        ("n[]", "neither a number"),
        ("n[a-c]", "neither a number"),
        ("n[\u0661-\u0663]", "neither a number"),
        ("n[4-1]", "backwards"),
        ("n[1-010]", "different widths"),
        ("n\x1b", "character"),
        ("n\udcff", "character"),
        ("n" * 257, "256 bytes"),
        (f"n[0-{MAX_HOSTS}]", "100,001 names; the limit is 100,000"),
        ("n[0-999999999999999999]", "limit"),
        ("n" + "[0-9]" * 200, "limit"),
        ("a[1-60000],b[1-60000]", "limit"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        expand(text)


def test_the_lists_of_one_request_share_a_limit_and_those_of_a_file_do_not():
    with one_request(), pytest.raises(OverBudget, match="200,000 names"):
        [expand("n[1-70000]") for _ in range(3)]
    assert sum(len(expand("n[1-70000]")) for _ in range(3)) == 210_000


def test_the_limit_itself_is_allowed():
    assert len(expand(f"n[1-{MAX_HOSTS}]")) == MAX_HOSTS


@quick
@given(st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 20)), min_size=1, max_size=4), st.integers(1, 5))
def test_ranges_give_their_numbers(ranges, width):
    text = ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more in ranges)
    names = [f"n{number:0{width}}x" for first, more in ranges for number in range(first, first + more + 1)]
    assert expand(f"n[{text}]x") == list(dict.fromkeys(names))


@quick
@given(st.lists(st.sampled_from([*"n019[],- \0é", "[1-3]", "[08-12,5]"]), max_size=8).map("".join) | st.text())
def test_any_text_gives_plain_names_or_a_refusal(text):
    try:
        names = expand(text)
    except UserError as error:
        assert "host list" in str(error)
    else:
        assert expand(names) == names
        assert not set("[], ") & set("".join(names))


def test_names_are_compressed_over_their_last_number():
    names = ["n10", "n9", "n", "n007", "n008", "r1n2.ib", "r1n1.ib", "r2n1.ib", "login", "n9"]
    assert compress(names) == "login,n,n[9-10,007-008],r1n[1-2].ib,r2n1.ib"


@quick
@given(st.sets(st.from_regex(r"[ab]{0,2}[019]{0,3}(\.x[01]?)?", fullmatch=True).filter(bool), min_size=1))
def test_a_compressed_list_stands_for_the_same_names(names):
    assert set(expand(compress(names))) == names

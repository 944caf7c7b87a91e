"""Lists of URLs as people type them, in the file, the flag and the variable."""

import pytest

from faultledger.errors import UserError
from faultledger.notify.paging.urls import urls_in
from tests.support.programs import run_cli
from tests.support.receivers import Receiver

A, B = "slack://T0/B0/s3cr3t/#gpu", "mailto://u:s3cr3t@site.example?to=a@site.example,b@site.example"


@pytest.mark.parametrize(
    "form",
    [
        "{} {}",
        "{},{}",
        "{}, {}",
        "{} , {},",
        "{}; {}",
        "{}\t{}",
        "{}\u00a0{}",
        "{} | {}",
        '"{}" "{}"',
        '"{} {}"',
        '["{}", "{}"]',
        "[\n  '{}',\n  '{}',\n]",
        "\u201c{}\u201d, \u201c{}\u201d",
        "<{}> <{}>",
        "- {}\r\n- {}\r\n",
        "#json://old\n{}  # on call, or json://other\n\n{}",
    ],
)
def test_two_urls_are_two_targets(form):
    assert urls_in(form.format(A, B), "to") == [A, B]
    assert urls_in(form.format(B, A), "to") == [B, A]


@pytest.mark.parametrize(
    "url",
    [
        "mailto://site.example?from=GPU faults <f@site.example>&to=a@site.example, b@site.example",
        "slack://xoxb-1/#gpu, #sre",
        "json://[::1]",
        "pagerduty://key@api?click=https://faults.example",
    ],
)
def test_one_url_stays_whole(url):
    assert urls_in(url, "to") == [url]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{A} hooks.example/s3cr3t", "a space in a URL, or words after it"),
        (f"{A} and {B}", "a space in a URL, or words after it"),
        (f"{B} #oncall", "begin a comment with '# '"),
        (f"{A}{B}", "two URLs with nothing between them"),
        (f"{B}{A}", "two URLs with nothing between them"),
        (f"{B}\\n{A}", "two URLs with nothing between them"),
        (f"{B}\uff0c{A}", "two URLs with nothing between them"),
        (f"{B}&{A}", "two URLs with nothing between them"),
        (f"{B} and {A}", "words after it"),
        (f"{B} \\", "words after it"),
        (f"{A},json:/s3cr3t", "not a URL"),
        (f"oncall: {A}", "not a URL"),
    ],
)
def test_a_line_that_is_unclear_is_named_and_not_quoted(line, cause):
    with pytest.raises(UserError, match=f"^to, line 2 .*{cause}") as refusal:
        urls_in(f"{A}\n{line}", "to")
    assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize("where", ["file", "flag", "variable"])
def test_both_urls_of_one_line_get_the_message(receiver, tmp_path, where):
    with Receiver() as second:
        (tmp_path / "to").write_text(line := f"{receiver.url}, {second.url}")
        options = {"file": ("--to-file", tmp_path / "to"), "flag": ("--to", line)}.get(where, ())
        run_cli("page", "--test", "--burst", "0.1s", *options, env={} if options else {"FAULTLEDGER_PAGE_TO": line})
    assert receiver.paths == second.paths == ["/hook/s3cr3t-path"] * 2

"""Atomic writes, locks and back-off."""

import pytest

from faultledger.backoff import Backoff
from faultledger.files import lock, replacing


@pytest.mark.parametrize("sole_writer", [False, True])
def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, sole_writer):
    path = tmp_path / "state"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path, sole_writer=sole_writer) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_crashs_draft_does_not_make_a_secret_readable(tmp_path):
    path = tmp_path / "secrets"
    (tmp_path / "secrets.new").write_text("half of something longer")
    with replacing(path, mode=0o600, sole_writer=True) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o600, [path])


def test_two_writers_do_not_mix(tmp_path):
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "a") as second:
        first.write(b"one")
        second.write(b"another")
    assert (tmp_path / "a").read_text() == "one"


def test_a_lock_lasts_until_its_file_is_closed(tmp_path):
    with (tmp_path / "lock").open("w") as second:
        with (tmp_path / "lock").open() as first:
            assert lock(first) and not lock(second) and not lock(second, shared=True)
        assert lock(second)


def test_pauses_double_up_to_the_longest():
    backoff = Backoff(1, 5)
    assert [backoff.pause() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.pause() == 1

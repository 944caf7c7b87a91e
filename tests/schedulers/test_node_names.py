import pytest

from faultledger.schedulers.scheduler import NodeNames

NAMES = NodeNames(["Big-7", "twin", "TWIN", "a.east", "a.west", "b.east", "c"])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("big-7", "Big-7"),
        ("TWIN", "TWIN"),
        ("Twin", None),
        ("A.West", "a.west"),
        ("a", None),
        ("b", "b.east"),
        ("b.west", None),
        ("c.east", "c"),
        ("d", None),
    ],
)
def test_a_name_is_matched_only_when_one_node_can_be_meant(ours, theirs):
    assert NAMES.find(ours) == theirs

"""What `hold` says when it has taken the place of holds of the same name, and how to get those back."""

import math
import shlex
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from faultledger.cli.appending import counted
from faultledger.cli.common import clean, show, target, warn
from faultledger.cli.fleet.hosts import LIST_SYNTAX
from faultledger.formats.fields.hostlist import compress
from faultledger.model.view_types import HoldView

_MOST_SHOWN = 8


def warn_of_replaced(replaced: list[HoldView], free_name: str | None, cluster: str) -> None:
    for each in replaced[:_MOST_SHOWN]:
        terms = f"{each.action} until {show(each.until) if each.until else 'unhold'}: {each.reason}"
        warn(f"this replaced the hold {each.name!r} on {target(each.node, each.device)} ({terms})")
    if replaced and free_name:
        warn(f"{counted(len(replaced), 'hold')} replaced. To keep both, restore what was lost with:")
        for command in _restoring(replaced, free_name, cluster):
            print(f"  {command}", file=sys.stderr)


def _restoring(lost: list[HoldView], name: str, cluster: str) -> Iterator[str]:
    """The commands that set these holds again under another name, each until its own end."""
    now = datetime.now(UTC)
    alike: dict[tuple[str, ...], list[str]] = {}
    for each in lost:
        terms = {
            "device": each.device,
            "action": each.action,
            "for": each.until and f"{max(1, math.ceil((each.until - now).total_seconds()))}s",
            "name": name,
            "reason": (each.reason or "").strip() or "restored",
            "on-behalf-of": each.on_behalf_of,
            "cluster": cluster,
        }
        flags = tuple(word for flag, value in terms.items() if value for word in (f"--{flag}", value))
        alike.setdefault(flags, []).append(each.node)
    for flags, nodes in alike.items():
        hosts = nodes if any(map(LIST_SYNTAX.search, nodes)) else [compress(nodes)]
        words = (*flags, "--", *hosts) if any(host.startswith("-") for host in hosts) else (*hosts, *flags)
        yield " ".join(map(_for_shell, ("faultledger", "hold", *words)))


def _for_shell(word: str) -> str:
    """What a terminal would obey is spelled as bytes, which the shell turns back."""
    if clean(word) == word:
        return shlex.quote(word)
    spelled = (chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in word.encode())
    return f"$'{''.join(spelled)}'"

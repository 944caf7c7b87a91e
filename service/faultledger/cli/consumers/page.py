"""`faultledger page`: tell people of what needs them."""

import os
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger.cli.common import ClusterOption, say, warn
from faultledger.cli.consumers.options import chosen, seconds
from faultledger.data_folder import default_state_dir
from faultledger.errors import UserError
from faultledger.notify.paging.state import KINDS, Alert, Message

if TYPE_CHECKING:
    from faultledger.notify.paging.targets import PageTarget

_LARGEST_FILE = 2**20


def page(
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An Apprise URL, or alertmanager://HOST:PORT. Default: FAULTLEDGER_PAGE_TO."),
    ] = None,
    to_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of URLs. Other users can see a command's arguments.")
    ] = None,
    ping: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="FAULTLEDGER_PAGE_PING", help="A dead man's switch, to ping while paging works."
        ),
    ] = None,
    about: Annotated[
        list[str] | None, typer.Option(metavar="KINDS", help=f"Only these, with commas: {', '.join(KINDS)}.")
    ] = None,
    console: Annotated[
        str | None, typer.Option(metavar="URL", help="The service's address in links. Default: FAULTLEDGER_URL.")
    ] = None,
    burst: Annotated[str, typer.Option(metavar="DURATION", help="Send once there was no news for this long.")] = "10s",
    max_wait: Annotated[str, typer.Option(metavar="DURATION", help="Hold no message back for longer.")] = "2m",
    patience: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a problem of the service must last.")
    ] = "60s",
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What has been paged. Default: under ~/.local/state.")
    ] = None,
    test: Annotated[
        bool, typer.Option("--test", help="Send a test message, resolve it after --burst, and exit.")
    ] = False,
    cluster: ClusterOption = "default",
) -> None:
    """Tell people of incidents, nodes that need them, the guard, failed jobs and the service's problems."""
    from faultledger.client.client import Client, segment
    from faultledger.consumers.heartbeats import ComponentHeartbeat
    from faultledger.consumers.stopping import GracefulStop
    from faultledger.notify.paging.bursts import PagerOptions
    from faultledger.notify.paging.dead_man import DeadMansSwitch
    from faultledger.notify.paging.pager import Pager
    from faultledger.notify.paging.targets import open_targets

    wanted = chosen(about or KINDS, KINDS, "--about: '{}' is not a kind")
    kinds = [kind for kind in KINDS if kind in wanted]
    waits = seconds("--burst", burst), seconds("--max-wait", max_wait), seconds("--patience", patience)
    targets = open_targets(_urls(to or [], to_file))
    switches = [DeadMansSwitch(ping, warn)] if ping else []
    if test:
        raise typer.Exit(0 if _try_out(targets, cluster, waits[0]) else 1)
    with Client(cluster=cluster, timeout=10, retry_for=0) as client:
        options = PagerOptions(kinds, _console(console or client.url), *waits)
        path = state or default_state_dir() / (
            "-".join(["page", segment(cluster), *(kinds if about else ())]) + ".json"
        )
        heartbeats = [ComponentHeartbeat(client, "page", warn), *switches]
        pager = Pager(
            client, targets, path, options, heartbeats=heartbeats, show=lambda message: say(message.title), warn=warn
        )
        stopping = GracefulStop()
        warn(f"paging {', '.join(target.name for target in targets)} for cluster {cluster}; state in {path}")
        pager.run(stopping)


def _urls(given: list[str], path: Path | None) -> list[str]:
    from faultledger.formats.sources.text import as_utf8
    from faultledger.notify.paging.urls import urls_in

    urls = [url for text in given for url in urls_in(text, "--to")]
    if path:
        try:
            with path.open("rb") as file:
                content = file.read(_LARGEST_FILE + 1)
            if len(content) > _LARGEST_FILE:
                raise UserError(f"{path} is larger than 1 MiB, and so no list of URLs")
            text = as_utf8(content).decode()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeError:
            raise UserError(f"{path} is not UTF-8 text") from None
        urls += urls_in(text, str(path))
    elif not urls:
        urls = urls_in(os.environ.get("FAULTLEDGER_PAGE_TO", ""), "FAULTLEDGER_PAGE_TO")
    if not urls:
        raise UserError(f"{path} has no URL" if path else "name a target with --to, --to-file or FAULTLEDGER_PAGE_TO")
    return urls


def _console(address: str) -> str:
    from faultledger.client.urls import http_url

    if (url := http_url(address.strip())) is None:
        raise UserError("--console needs a URL that starts with http:// or https:// and names a host")
    path = url.path.rstrip("/").removesuffix("/console") + "/console"
    return str(url.copy_with(userinfo=b"", path=path, query=None, fragment=None))


def _try_out(targets: "list[PageTarget]", cluster: str, pause: float) -> bool:
    from faultledger.notify.paging.recipients import Delivery
    from faultledger.notify.paging.sender import attempt

    now, title, body = time.time(), f"{cluster}: A test of faultledger's paging", "Nothing is wrong."
    number = int(now * 1000)
    alert = Alert(id=number, cluster=cluster, kind="problem", since=now, title=title, body=body, link="", keyed=True)
    reached, is_ok = {}, True
    for target in targets:
        delivery = Delivery()
        trouble = attempt(target, partial(target.send, Message(at=now, title=title, body=body, opens=alert), delivery))
        whom = "".join(f" for {name}" for name in delivery.failed.values() if name)
        say(f"{target.name}: {f'FAILED{whom}: {trouble}' if trouble else 'sent'}")
        is_ok = is_ok and not trouble
        if delivery.reached or not trouble:
            reached[target] = Delivery(blocked=set(delivery.failed) if trouble else ())
    time.sleep(pause if reached else 0)
    ending = Message(at=now, title=f"{cluster}: Resolved: the test", body=body, closes=[alert])
    unresolved = [target for target in reached if attempt(target, partial(target.send, ending, reached[target]))]
    for target in unresolved:
        say(f"{target.name}: FAILED to resolve the test")
    return is_ok and not unresolved

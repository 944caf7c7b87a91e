"""The flags of every command that reads a file of reports."""

import dataclasses
import functools
import inspect
import socket
from collections.abc import Callable
from typing import Annotated, Any

import typer
from dateutil.tz import tzlocal

from faultledger.cli.common import warn
from faultledger.formats.options import BadRecord, ReadOptions, read_options
from faultledger.formats.reading import FORMATS


def _option(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading the file")


FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="It may be gzipped. Use - for standard input.")]


@dataclasses.dataclass(frozen=True)
class ReaderFlags:
    """A field here is a flag of every such command. All but `format` go to `read_options`, by name."""

    format: Annotated[str | None, _option("--format", "NAME", f"{', '.join(FORMATS)}. Default: detected.")] = None
    node: Annotated[
        str | None, _option("--node", "NAME", "The node, where the file names none. For a kernel log: this machine.")
    ] = None
    timezone: Annotated[
        str | None,
        _option("--timezone", "ZONE", "For times with no zone. Default: UTC, and for a kernel log this machine's."),
    ] = None
    year: Annotated[
        int | None,
        _option("--year", "YEAR", "The year that the file starts in, where it has none. Default: the latest."),
    ] = None
    date_order: Annotated[str | None, _option("--date-order", "ORDER", "dmy, mdy or ymd, to read 03/04/2026.")] = None
    mapping: Annotated[
        list[str] | None,
        _option(
            "--map",
            "COLUMN=FIELD",
            "Reads a column, key (a.b if nested) or alert label as that field. FIELD:WORD=WORD replaces a word. "
            "Repeatable.",
        ),
    ] = None
    defaults: Annotated[
        list[str] | None,
        _option("--default", "FIELD=VALUE", "For rows that lack the field, such as assertion=once. Repeatable."),
    ] = None
    time_unit: Annotated[
        str | None, _option("--time-unit", "UNIT", "What a time that is a number counts: ns, us, ms, s, m, h, d or w.")
    ] = None
    time_origin: Annotated[
        str | None, _option("--time-origin", "TIME", "When such a time was 0. Default: the start of 1970.")
    ] = None
    encoding: Annotated[str | None, _option("--encoding", "NAME", "The text's encoding. Default: detected.")] = None
    patterns: Annotated[
        str | None, _option("--patterns", "FILE", "More kernel lines to know. Default: $FAULTLEDGER_KERNEL_PATTERNS.")
    ] = None

    def any_given(self) -> bool:
        return any(vars(self).values())

    def options(self) -> ReadOptions:
        """The checked flags, with this machine's name and zone for a kernel log that has none."""
        given = read_options(**{name: value for name, value in vars(self).items() if name != "format"})
        here = dataclasses.replace(given, local_node=socket.gethostname(), local_timezone=tzlocal())
        return dataclasses.replace(here, note=warn, summarises=True)


def with_reader_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so this shows it each field in place of the command's parameter `flags`."""
    own = inspect.signature(command)
    fields = inspect.signature(ReaderFlags).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        flags = ReaderFlags(**{name: given.pop(name) for name in fields})
        command(**given, flags=flags)

    parameters = [*(parameter for name, parameter in own.parameters.items() if name != "flags"), *fields.values()]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def print_rejection(rejection: BadRecord) -> None:
    warn(str(rejection))

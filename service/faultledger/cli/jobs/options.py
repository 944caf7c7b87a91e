"""The options that set a job's recovery, however the job is registered."""

from typing import Annotated, Any

import typer

StrategiesOption = Annotated[
    str | None, typer.Option(help="Any of retry, recover-in-place, recover, elastic-training, dump, exit, with commas.")
]
RescheduleOption = Annotated[str | None, typer.Option(help="job (the default), pod, off or observe.")]
SubHealthOption = Annotated[str | None, typer.Option(help="ignore (the default), graceExit, forceExit or hotSwitch.")]
ForOption = Annotated[str | None, typer.Option("--for", help="End the job by itself after this long, such as 7d.")]


def settings(strategies: str | None, **others: object) -> dict[str, Any]:
    """Only those that were given."""
    listed = None if strategies is None else strategies.replace(",", " ").split()
    return {key: value for key, value in {"strategies": listed, **others}.items() if value is not None}

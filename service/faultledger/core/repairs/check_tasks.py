"""The policy can add a task, such as `burn-in`, to the next check of new hardware and of an accused node."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from faultledger.core.fleet.node_rows import Task
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.repairs.settings import CHECK_SETTINGS

TaskCause = Literal["new", "accused"]

_CODE_PREFIX = "test-"  # as in a campaign's test, so that the figures of both are compared
_OUT_AS_NEW = "out"


class DueTask(Row, kw_only=True):
    """Until the node passes. The task's name stays in the policy, so a misspelt one can be put right."""

    kind = "due_task"
    cause: TaskCause
    is_out_as_new: bool = False
    was_retried: bool = False

    @property
    def labels_in_index(self) -> Iterable[str]:
        return [_OUT_AS_NEW] * self.is_out_as_new


def _task_for(state: State, cause: TaskCause) -> str | None:
    if (settings := CHECK_SETTINGS.of(state)) is None:
        return None
    return settings.new_task if cause == "new" else settings.accused_task


def require(ctx: Context, key: str, cause: TaskCause) -> None:
    """This asks for no check."""
    if _task_for(ctx.state, cause):
        ctx.state.put(DueTask(key=key, cause=cause))
        ctx.touch(key)


def forget(ctx: Context, key: str) -> None:
    if row := ctx.state.table(DueTask).get(key):
        ctx.state.remove(row)


def follow_alias(ctx: Context, alias: str, key: str) -> None:
    if row := ctx.state.table(DueTask).get(alias):
        ctx.state.remove(row)
        ctx.state.put(replace(row, key=key))


def due(state: State, key: str) -> str | None:
    row = state.table(DueTask).get(key)
    return _task_for(state, row.cause) if row else None


def codes_of(task: str | None) -> list[str]:
    """Of a check that has this task."""
    return [_CODE_PREFIX + task] if task else []


def task_of(check: Task) -> str | None:
    return check.codes[0].removeprefix(_CODE_PREFIX) if check.codes else None


def take_place(ctx: Context, key: str, cap: int | None) -> bool:
    """Whether this new node may go out now. A fleet that is listed for the first time is new too, and is at work."""
    if cap is not None and len(ctx.state.labelled(DueTask, _OUT_AS_NEW)) >= cap:
        return False
    ctx.state.put(replace(ctx.state.table(DueTask)[key], is_out_as_new=True))
    return True


def take_retry(ctx: Context, key: str) -> bool:
    """An agent runs a task once for one order, so its restart in the middle of a long one needs a second order."""
    row = ctx.state.table(DueTask).get(key)
    if row is None or row.was_retried:
        return False
    row.was_retried = True
    ctx.state.save(row)
    return True

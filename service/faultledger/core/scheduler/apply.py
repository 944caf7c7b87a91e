"""What `apply` has carried out, and which of the service's components this cluster has."""

from typing import Annotated

from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.sections import Section
from faultledger.model import values
from faultledger.model.entries import Applied, Component
from faultledger.model.forms import Form


def take_applied(ctx: Context, entry: Applied) -> None:
    node = ctx.state.nodes.get(ctx.state.resolve_node(entry.node)) if entry.node and entry.ok else None
    if node and (outage := node.outage) and outage.unapplied and entry.decision >= (outage.out_seq or outage.seq):
        outage.unapplied = False
        ctx.touch(node.key)


class ComponentRow(Row, kw_only=True):
    """Its key is the kind of component."""

    kind = "component"
    since: int


def take_component(ctx: Context, entry: Component) -> None:
    known = ctx.state.table(ComponentRow).get(entry.kind)
    if entry.gone and known:
        ctx.state.remove(known)
    elif entry.gone:
        ctx.note("ignored", f"this cluster has no component '{entry.kind}'")
    elif known is None:
        ctx.state.put(ComponentRow(key=entry.kind, since=ctx.now))
    ctx.touched.update(key for key, node in ctx.state.nodes.items() if node.outage and node.outage.unapplied)


_WHILE_IT_RUNS = "auto"


def _await_setting(value: object) -> str | bool | None:
    return _WHILE_IT_RUNS if value in (None, _WHILE_IT_RUNS) else values.boolean(value) or None


# Until the scheduler has taken a node out, nobody knows what runs there, and more may start.
AWAIT_APPLY: Section[str | bool] = Section(
    "await_apply", Annotated[str, Form(_await_setting, {"enum": [_WHILE_IT_RUNS, True, False, None]})], _WHILE_IT_RUNS
)


def awaits_apply(state: State, node: Node) -> bool:
    if not (node.outage and node.outage.unapplied) or state.policy.shadow:
        return False
    setting = AWAIT_APPLY.of(state)
    return setting is not None and (setting is True or "apply" in state.table(ComponentRow))

"""The decisions that await an answer or a person, from their issue to their row in `audit.repairs`."""

from faultledger.core.context import Context
from faultledger.core.rows import Node, Request
from faultledger.model.decisions import Decision, RepairMethod, Standing
from faultledger.model.levels import STANDINGS
from faultledger.model.output import RepairRecord

KEPT_OF_MESSAGE = 500


def method(device: str) -> RepairMethod:
    return "reset" if device else "reboot"


def node_action(node: Node) -> Standing:
    return STANDINGS[max([target.standing for target in node.targets.values()])]


def issue(ctx: Context, node: Node, device: str, step: str, decision: Decision, codes: list[str]) -> Request:
    ctx.issue(decision, node.key)
    request = Request(
        seq=decision.seq,
        since=ctx.now,
        causes=list(decision.causes),
        codes=list(codes),
        shadow=decision.shadow,
        reason=decision.reason,
    )
    record(ctx, node, device, step, request)
    return request


def record(
    ctx: Context,
    node: Node,
    device: str,
    step: str,
    request: Request,
    outcome: str | None = None,
    message: str | None = None,
) -> None:
    if ctx.keep_audit:
        ctx.repair_records[request.seq] = RepairRecord(
            seq=request.seq,
            node_key=node.key,
            node=node.name,
            device=node.targets[device].name if device else None,
            step=step,
            shadow=request.shadow,
            ordered_at=request.since,
            codes=request.codes,
            reason=request.reason,
            claimed_by=request.claimed_by,
            claimed_at=request.claimed_at,
            ended_at=ctx.now if outcome else None,
            outcome=outcome,
            message=message and message[:KEPT_OF_MESSAGE],
        )

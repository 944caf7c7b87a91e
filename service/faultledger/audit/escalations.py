"""What led to a node's escalations: the faults that began them, and each step that was tried."""

from faultledger.core.repairs.escalation import ESCALATION
from faultledger.core.repairs.overdue import OVERDUE
from faultledger.model.levels import CORDON, LEVEL
from faultledger.model.view_types import EscalationView
from faultledger.store.history import node_history, records
from faultledger.store.history.results import FirstFault, StepTried
from faultledger.store.ledger.timeline import AsOf

_MOST_FAULTS = 4
_MOST_STEPS = 50


def what_led_to(
    as_of: AsOf, keys: list[str], escalations: list[EscalationView]
) -> tuple[list[FirstFault], list[StepTried]]:
    if not escalations:
        return [], []
    began, asked = min(each.began_at or each.since for each in escalations), max(each.since for each in escalations)
    on_record, tasks, _ = node_history.records_of(as_of.connection, as_of.cluster, keys, began)
    codes = {code for each in escalations for code in each.codes}
    positions = [
        each.position
        for each in on_record
        if each.opened_at <= asked and (each.code in codes or LEVEL[each.level].standing >= CORDON)
    ]
    faults = [each for each in records.faults_opened_by(as_of.connection, as_of.cluster, positions) if each.visible_at]
    # A node may have gone out under a hold, before any fault.
    first = [each for each in faults if each.opened_at <= max(began, faults[0].opened_at)]
    steps = [each for each in tasks if each.step not in (ESCALATION.name, OVERDUE.name) and each.outcome != "renamed"]
    return (
        [
            FirstFault(device=each.device, code=each.code, opened_at=each.opened_at, message=each.message)
            for each in first[:_MOST_FAULTS]
        ],
        [
            StepTried(
                decision=each.seq,
                device=each.device,
                step=each.step,
                ordered_at=each.ordered_at,
                outcome=each.outcome,
                message=each.message,
            )
            for each in steps[-_MOST_STEPS:]
        ],
    )

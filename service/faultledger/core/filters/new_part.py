"""Quarantines the target of a fault that no reset or reboot fixes: the catalogue's `replace`."""

from typing import Any

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.quarantines import quarantine_target
from faultledger.core.kernel.sections import CodeTable
from faultledger.model.levels import CORDON, ISOLATE, LEVEL, MANUALLY_SEPARATE, PRE_SEPARATE


class NewPart(Filter):
    name = "replace"

    def __init__(self, setting: Any, table: CodeTable) -> None:
        self.codes = {key for key, settings in table.settings.items() if settings.needs_part}

    def judged(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """A site that has set the code to a mild level has said that it takes no hardware out."""
        node = ctx.state.nodes[fault.node]
        standing = max(LEVEL[level].standing for level, _ in episode.levels)
        if episode.visible and standing >= CORDON and self.name not in node.targets[fault.device].quarantines:
            code, detail = ctx.code_name(fault), ctx.code_of(fault).description
            reason = f"{code}{f' ({detail})' if detail else ''} needs a new part"
            level = MANUALLY_SEPARATE if standing == ISOLATE else PRE_SEPARATE
            quarantine_target(ctx, node, fault.device, self.name, reason, episode.causes, level=level, codes=[code])

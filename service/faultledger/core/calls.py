"""What the visible faults and the quarantines of a node call for, and the words for it."""

from typing import Any

from msgspec import Struct

from faultledger.core.fold import first_and_latest
from faultledger.core.policy import UNLISTED, CodeRules
from faultledger.core.rows import Episode, Node, Quarantine
from faultledger.core.state import State
from faultledger.model.levels import LEVEL, Level
from faultledger.model.names import WHOLE_NODE

_RAISED = {
    "level": "is",
    "self_heal": "did not clear by itself, so it is",
    "duration": "has lasted, so it is",
    "relation": "is open together with a trigger, so it is",
}


class Call(Struct, gc=False):
    """One level on one target. A fault with a raised level makes several, whose columns so combine."""

    device: str
    level: Level
    rule: str
    code: str | None
    rules: CodeRules
    origin: Episode | Quarantine

    @property
    def reason(self) -> str:
        origin = self.origin
        if isinstance(origin, Quarantine):
            return origin.reason
        detail = self.rules.description or origin.message
        return f"{self.code}{f' ({detail})' if detail else ''} {_RAISED[self.rule]} {self.level.name}"

    @property
    def repairs(self) -> str | None:
        """The target that it wants repaired: its device for a reset, the whole node for a reboot."""
        if self.level.repair is None or self.origin.repaired:
            return None
        return WHOLE_NODE if needs_reboot(self.rules, self.origin) else self.device


def needs_reboot(rules: CodeRules, origin: Episode | Quarantine) -> bool:
    return rules.reboot or (isinstance(origin, Episode) and origin.reported_reboot)


def calls_on(state: State, node: Node) -> list[Call]:
    calls = []
    codes = state.policy.codes
    for fault in state.active_on(node.key):
        rules = codes.get(fault.code, UNLISTED)
        code, episode = rules.name or fault.name, fault.episode
        if episode and episode.visible:
            for level, rule in episode.levels:
                calls.append(Call(fault.device, LEVEL[level], rule, code, rules, episode))
        for rule, quarantine in fault.quarantines.items():
            calls.append(Call(fault.device, LEVEL[quarantine.level], rule, code, rules, quarantine))
    for device, target in node.targets.items():
        for rule, quarantine in target.quarantines.items():
            calls.append(Call(device, LEVEL[quarantine.level], rule, None, UNLISTED, quarantine))
    return calls


def describe(calls: list[Call]) -> dict[str, Any]:
    """The fields of a decision that these calls are behind."""
    if len(calls) == 1:
        worst = calls[0]
        codes, causes = [worst.code] if worst.code else [], list(worst.origin.causes)
    else:
        worst = max(calls, key=lambda call: call.level.severity)
        codes = sorted({call.code for call in calls if call.code})
        causes = first_and_latest(position for call in calls for position in call.origin.causes)
    return {"level": worst.level.name, "codes": codes, "rule": worst.rule, "reason": worst.reason, "causes": causes}

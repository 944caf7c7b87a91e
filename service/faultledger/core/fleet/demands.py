"""What the visible faults and the quarantines of a node call for, and the words for it."""

from msgspec import Struct
from msgspec.structs import replace

from faultledger.core.fleet.fault_rows import Episode, Quarantine
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.policy import CodeSettings, Policy
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.fleet.state import State
from faultledger.model.decisions import Explanation
from faultledger.model.levels import FREE_RESTART, ISOLATE, LEVEL, NOT_HANDLED, PRE_SEPARATE, RELEASE, Level
from faultledger.model.names import WHOLE_NODE

OWN_LEVEL = "level"  # the rule that is named for the level that a fault has by itself

_PLANNED_REBOOT = replace(FREE_RESTART, standing=RELEASE)


class Demand(Struct, gc=False):
    """One level on one target. A fault with a raised level makes several, whose columns so combine."""

    device: str
    level: Level
    rule: str
    code: str | None
    settings: CodeSettings
    origin: Episode | Quarantine

    def reason(self, policy: Policy) -> str:
        origin = self.origin
        if isinstance(origin, Quarantine):
            return origin.reason
        detail = self.settings.description or origin.message
        because = "" if self.rule == OWN_LEVEL else f" {policy.filters[self.rule].raised_because}"
        follows = self.level.consequence
        if self.level.repair:
            is_reset = self.device and not needs_reboot(self.settings, origin)
            follows = follows.replace("{repair}", "reset" if is_reset else "reboot")
        return f"{self.code}{f' ({detail})' if detail else ''}{because}: {follows}"

    @property
    def is_planned(self) -> bool:
        return self.level is _PLANNED_REBOOT

    @property
    def codes(self) -> list[str]:
        return [self.code] if self.code else self.origin.codes if isinstance(self.origin, Quarantine) else []

    @property
    def repairs(self) -> str | None:
        """The target that it wants repaired: its device for a reset, the whole node for a reboot."""
        if self.level.repair is None or self.origin.repaired:
            return None
        return WHOLE_NODE if needs_reboot(self.settings, self.origin) else self.device


def needs_reboot(settings: CodeSettings, origin: Episode | Quarantine) -> bool:
    return settings.reboot or (origin.reported_reboot if isinstance(origin, Episode) else origin.lifted_by == "reboot")


def demands_on(state: State, node: Node) -> list[Demand]:
    demands = []
    policy, old_events = state.policy, []
    for fault in state.active_on(node.key):
        settings = policy.code(fault.code)
        code, episode = settings.name or fault.name, fault.episode
        if episode and episode.predates_jobs:
            old_events.append(episode.position)
        if episode and episode.visible:
            for level, rule in episode.levels:
                demands.append(Demand(fault.device, LEVEL[level], rule, code, settings, episode))
        for rule, quarantine in fault.quarantines.items():
            demands.append(
                Demand(fault.device, LEVEL[quarantine.level], quarantine.rule or rule, code, settings, quarantine)
            )
    for device, target in node.targets.items():
        for rule, quarantine in target.quarantines.items():
            called_for = _PLANNED_REBOOT if quarantine.is_planned else LEVEL[quarantine.level]
            demands.append(Demand(device, called_for, quarantine.rule or rule, None, policy.unlisted, quarantine))
    for demand in demands if old_events else ():
        if any(position in demand.origin.causes for position in old_events):
            demand.level = _sparing_jobs(demand.level)
    return demands


def _sparing_jobs(level: Level) -> Level:
    if level.standing == ISOLATE:
        return FREE_RESTART if level.repair else PRE_SEPARATE
    return level if level.standing == PRE_SEPARATE.standing else NOT_HANDLED


def explain_demands(policy: Policy, demands: list[Demand]) -> Explanation:
    """The fields of a decision that these demands are behind."""
    if len(demands) == 1:
        worst = demands[0]
        codes, causes = list(worst.codes), list(worst.origin.causes)
    else:
        worst = max(demands, key=lambda demand: demand.level.severity)
        codes = sorted({code for demand in demands for code in demand.codes})
        causes = first_and_latest(position for demand in demands for position in demand.origin.causes)
    return {
        "level": worst.level.name,
        "codes": codes,
        "rule": worst.rule,
        "reason": worst.reason(policy),
        "causes": causes,
    }

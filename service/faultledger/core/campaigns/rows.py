"""The stored state of campaigns. Each node has a row of its own, so that no step rewrites a whole fleet's."""

from collections.abc import Iterable
from enum import StrEnum

from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.model.entries import Expectation
from faultledger.model.names import row_key
from faultledger.model.output import CampaignRecord


class Progress(StrEnum):
    TO_DO = "to_do"
    WAITING = "waiting"
    WORKING = "working"
    REBOOTING = "rebooting"
    SETTLING = "settling"
    CHECKING = "checking"
    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"


UNDER_WAY = (Progress.WAITING, Progress.WORKING, Progress.REBOOTING, Progress.SETTLING, Progress.CHECKING)

PairResults = list[tuple[str, bool]]  # with whom, and whether it passed


class Campaign(Row, kw_only=True):
    kind = "campaign"
    name: str
    task: str
    position: int
    since: int
    max_out: int
    is_rollout: bool = False
    is_sweep: bool = False
    pairs: bool = False
    reboot: bool = False
    expect: Expectation | None = None
    actor: str | None = None
    reason: str | None = None
    shadow: bool = False

    moved_at: int = 0
    has_first_back: bool = False  # of a rollout
    streak: list[str] = []  # the nodes that have failed since the last pass
    halted_because: str | None = None
    halts: list[str] = []  # why, each time that one was announced
    is_halt_announced: bool = False
    is_ending: bool = False
    is_blocked: bool = False  # it had room, and no node could start
    freed: list[str] = []  # still cordoned, and to be returned unless they go straight on

    figures: dict[str, dict[str, float]] = {}  # by kind of node and name of figure: some nodes' values
    crossings: dict[str, PairResults] = {}  # by domain
    domains: list[str] = []  # those that are blamed

    @property
    def code(self) -> str:
        return f"{'rollout' if self.is_rollout else 'test'}-{self.task}"

    @property
    def may_start(self) -> bool:
        return not (self.halted_because or self.is_ending)


class Participant(Row, kw_only=True):
    kind = "participant"
    campaign: str
    node: str
    name: str
    progress: Progress = Progress.TO_DO
    failures: int = 0
    values: dict[str, float] = {}  # of its last pass
    domain: str = ""  # for pairs: the key of the smallest that it is in
    pair: list[str] = []  # while it waits or works
    results: PairResults = []  # within its domain
    not_run: int = 0  # pairs in which it answered that it could not run
    is_wanted: bool = True  # its own results do not tell yet

    @property
    def labels_in_index(self) -> Iterable[str]:
        return f"node {self.node}", row_key(self.campaign, self.progress), row_key(self.campaign, "in", self.domain)


def participant(state: State, campaign: Campaign, node: str) -> Participant | None:
    return state.table(Participant).get(row_key(campaign.key, state.resolve_node(node)))


def participants(state: State, campaign: Campaign, *progress: Progress) -> list[Participant]:
    rows = (row for each in progress for row in state.labelled(Participant, row_key(campaign.key, each)).values())
    return sorted(rows, key=lambda row: row.key)


def count_of(state: State, campaign: Campaign, *progress: Progress) -> int:
    return sum(len(state.labelled(Participant, row_key(campaign.key, each))) for each in progress)


def parts_of(state: State, node: str) -> list[tuple[Campaign, Participant]]:
    rows = sorted(state.labelled(Participant, f"node {node}").items())
    return [(state.table(Campaign)[row.campaign], row) for _, row in rows]


def record(ctx: Context, campaign: Campaign) -> CampaignRecord:
    recorded = CampaignRecord(
        started_at=campaign.since,
        name=campaign.name,
        kind="rollout" if campaign.is_rollout else "test",
        task=campaign.task,
        shadow=campaign.shadow,
        actor=campaign.actor,
        reason=campaign.reason,
        nodes=count_of(ctx.state, campaign, *Progress),
        halts=list(campaign.halts),
    )
    if ctx.keep_audit:
        ctx.record((campaign.since, campaign.key), recorded)
    return recorded


def set_progress(ctx: Context, row: Participant, progress: Progress) -> None:
    ctx.state.remove(row)
    row.progress, row.timers = progress, {}
    ctx.state.put(row)

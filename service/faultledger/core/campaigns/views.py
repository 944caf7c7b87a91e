"""Campaigns and their tasks, for the API and for a node's agent."""

from typing import Any

from faultledger.core.campaigns import nodes, progress
from faultledger.core.campaigns.results import RUN, working_on
from faultledger.core.campaigns.rows import UNDER_WAY, Campaign, Progress, participants
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.model.times import to_datetime
from faultledger.model.view_types import CampaignView, TaskView


def campaigns(state: State) -> list[CampaignView]:
    return [_campaign(state, campaign) for _, campaign in sorted(state.table(Campaign).items())]


def halted(state: State) -> list[CampaignView]:
    return [_campaign(state, each) for _, each in sorted(state.table(Campaign).items()) if _state(each) == "halted"]


def fleet_summary(state: State) -> dict[str, Any]:
    states = [_state(campaign) for campaign in state.table(Campaign).values()]
    return {"campaigns": len(states), "halted_campaigns": states.count("halted")}


def _state(campaign: Campaign) -> str:
    return "ending" if campaign.is_ending else "halted" if campaign.halted_because else "running"


def _campaign(state: State, campaign: Campaign) -> CampaignView:
    rows, to_do = participants(state, campaign, *Progress), progress.still_to_do(state, campaign)
    return CampaignView(
        name=campaign.name,
        kind="rollout" if campaign.is_rollout else "test",
        task=campaign.task,
        state=_state(campaign),
        halted_because=campaign.halted_because,
        pairs=campaign.pairs,
        max_out=campaign.max_out,
        since=to_datetime(campaign.since),
        actor=campaign.actor,
        reason=campaign.reason,
        shadow=campaign.shadow,
        total=len(rows),
        to_do=len(to_do),
        unavailable=nodes.unavailable(state, campaign, to_do),
        lacks_room=progress.lacks_room(state, campaign),
        passed=sum(progress.is_passed(campaign, row) for row in rows),
        active={row.name: row.progress.value for row in rows if row.progress in UNDER_WAY},
        failed=[row.name for row in rows if row.progress is Progress.FAILED],
        domains=progress.domain_names(state, campaign),
        untested=[row.name for row in rows if row.progress is Progress.UNTESTED],
    )


def _task(state: State, node: Node) -> TaskView | None:
    if (task := RUN.on(node)) is None or (found := working_on(state, node.key)) is None:
        return None
    campaign, row = found
    return TaskView(
        decision=task.seq,
        campaign=campaign.name,
        task=campaign.task,
        nodes=[state.node_name(state.resolve_node(key), key) for key in row.pair] or [node.name],
        is_rollout=campaign.is_rollout,
        since=to_datetime(task.since),
        shadow=task.shadow,
        claimed_by=task.claimed_by,
    )


def node_details(state: State, node: Node) -> dict[str, Any]:
    return {"task": _task(state, node)}


def agent_details(state: State, node: Node) -> dict[str, Any]:
    task = _task(state, node)
    return {"task": None if task and task.shadow else task}

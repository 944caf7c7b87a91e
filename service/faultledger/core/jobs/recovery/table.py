"""The recovery machine's transitions. An event that a phase has no row for has no effect there."""

from collections.abc import Callable
from typing import Any, NamedTuple

from faultledger.core.fleet.job_rows import Job
from faultledger.core.jobs.recovery import strategies, stress, sub_health
from faultledger.core.jobs.recovery.steps import Event, Phase
from faultledger.core.kernel.context import Context


class Transition(NamedTuple):
    step: Callable[[Context, Job, Any], Phase]
    leads_to: tuple[Phase, ...]


_RESCHEDULED = (Phase.PLACING, Phase.FAILED)
_AGENT_LATE = Transition(strategies.on_agent_late, _RESCHEDULED)
_GIVE_WAY = Transition(strategies.give_way, (Phase.RUNNING,))

TRANSITIONS: dict[Phase, dict[Event, Transition]] = {
    Phase.RUNNING: {
        Event.FAULT: Transition(strategies.open_for_fault, (Phase.STOPPING, Phase.SAVING, *_RESCHEDULED)),
        Event.SUB_HEALTH: Transition(sub_health.open_recovery, (Phase.SWITCHING, Phase.SAVING, *_RESCHEDULED)),
        Event.UPGRADE: Transition(strategies.open_for_upgrade, (Phase.TRYING,)),
        Event.STRESS_TEST: Transition(stress.pause, (Phase.PAUSING,)),
    },
    Phase.STOPPING: {
        Event.FAULT: Transition(strategies.join_fault, (Phase.STOPPING,)),
        Event.STOPPED: Transition(strategies.on_stopped, (Phase.GATHERING, Phase.CHOOSING)),
        Event.AGENT_LATE: _AGENT_LATE,
    },
    Phase.GATHERING: {
        Event.FAULT: Transition(strategies.join_fault, (Phase.GATHERING,)),
        Event.GATHERED: Transition(strategies.announce_faults, (Phase.CHOOSING,)),
    },
    Phase.CHOOSING: {
        Event.OFFER: Transition(strategies.on_offer, (Phase.TRYING, *_RESCHEDULED)),
        Event.AGENT_LATE: _AGENT_LATE,
    },
    Phase.TRYING: {
        Event.RESULT: Transition(strategies.on_result, (Phase.RUNNING, Phase.TRYING, *_RESCHEDULED)),
        Event.PLACED: Transition(strategies.on_pods_placed, (Phase.TRYING,)),
        Event.NOT_PLACED: Transition(strategies.on_no_new_pods, (Phase.TRYING, *_RESCHEDULED)),
        Event.AGENT_LATE: _AGENT_LATE,
        Event.OVERTAKEN: _GIVE_WAY,
    },
    Phase.SAVING: {
        Event.FAULT: Transition(strategies.join_fault, (Phase.SAVING,)),
        Event.RESULT: Transition(strategies.on_saved, _RESCHEDULED),
        Event.AGENT_LATE: _AGENT_LATE,
        Event.OVERTAKEN: _GIVE_WAY,
    },
    Phase.PLACING: {
        Event.PLACED: Transition(strategies.on_restarted, (Phase.RUNNING,)),
        Event.NOT_PLACED: Transition(strategies.widen, (Phase.PLACING,)),
        Event.OVERTAKEN: _GIVE_WAY,
    },
    Phase.SWITCHING: {
        Event.PLACED: Transition(sub_health.on_spare_placed, (Phase.TRYING,)),
        Event.NOT_PLACED: Transition(sub_health.stop_switch, (Phase.RUNNING,)),
        Event.OVERTAKEN: _GIVE_WAY,
    },
    Phase.PAUSING: {
        Event.STOPPED: Transition(stress.on_paused, (Phase.TESTING,)),
        Event.PLACED: Transition(stress.on_moved, (Phase.TRYING,)),
        Event.AGENT_LATE: _AGENT_LATE,
        Event.OVERTAKEN: _GIVE_WAY,
    },
    Phase.TESTING: {
        Event.TESTED: Transition(stress.on_tested, (Phase.TRYING, Phase.RUNNING)),
        Event.PLACED: Transition(stress.on_moved, (Phase.TRYING,)),
        Event.AGENT_LATE: Transition(stress.on_no_result, (Phase.RUNNING,)),
        Event.OVERTAKEN: Transition(stress.give_way, (Phase.RUNNING,)),
    },
    Phase.FAILED: {
        Event.PLACED: Transition(strategies.on_restarted, (Phase.RUNNING,)),
    },
}


def diagram() -> str:
    """The table as Mermaid, for the docs."""
    arrows: dict[tuple[Phase, Phase], list[Event]] = {}
    for phase, transitions in TRANSITIONS.items():
        for event, transition in transitions.items():
            for following in transition.leads_to:
                arrows.setdefault((phase, following), []).append(event)
    lines = [f"    {start} --> {end}: {', '.join(events)}" for (start, end), events in arrows.items()]
    return "\n".join(["stateDiagram-v2", f"    [*] --> {Phase.RUNNING}", *lines])


def takes(job: Job, event: Event) -> bool:
    return event in TRANSITIONS[Phase(job.state)]

"""The policy's sections on campaigns."""

from typing import Annotated

from faultledger.core.fleet.state import State
from faultledger.core.kernel.sections import Section, figures, for_rules
from faultledger.model.fields import Micros, Name, duration_between, number, whole_number
from faultledger.model.forms import Form, PolicyObject, Size, Written, form_of
from faultledger.model.times import span

NAME = "campaign"  # the rule that is named


class CampaignSettings(PolicyObject, kw_only=True, frozen=True):
    timeout: Micros = Written("4h")  # for a task's answer, and for a rollout's reboot
    settle_within: Micros = Written("10m")  # for the faults that a rollout's step caused to end
    start_within: Micros = Written("1d")  # with no node under way, for the next to become available
    halt_after: Annotated[int, whole_number(1, 100)] = 3
    slower_by: Annotated[float, number(0, 1)] = 0.1
    peers: Annotated[int, whole_number(2, 100)] = 5


class Sweep(PolicyObject, kw_only=True, frozen=True):
    """A test that is repeated, on the idle nodes among those with checks."""

    name: Name
    task: Name
    every: Annotated[int, Form(lambda value: span(duration_between(60, 1e9).read(value)), form_of(Micros).schema)]
    pairs: bool = False
    max_out: Annotated[int, whole_number(2)] | None = None


CAMPAIGNS = figures("campaigns", CampaignSettings, for_rules(NAME))
SWEEPS: Section[tuple[Sweep, ...]] = Section("sweeps", Annotated[tuple[Sweep, ...], Size(32)], [])


def settings_of(state: State) -> CampaignSettings:
    """An operator's order is carried out whether or not the policy has the section."""
    return CAMPAIGNS.of(state) or CampaignSettings()

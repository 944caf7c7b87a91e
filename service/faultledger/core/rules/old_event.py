"""An event from long before a job began does not interrupt it: the job has done well enough on that node since.

Such lines come when an agent first reads the kernel log of a node that has been up for weeks.
"""

from faultledger.core.context import RuleContext
from faultledger.core.rows import Episode, Fault
from faultledger.core.rule import Rule, Section
from faultledger.model.names import WHOLE_NODE
from faultledger.model.values import micros, optional


class OldEvent(Rule):
    """`demands_on` makes such a fault wait for the jobs' end."""

    name = "old_event"
    section = Section(name, optional(micros), "1d")

    def judge(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        # One that was fresh when it came has had its node out ever since, so a job that lands there must move.
        if episode.once and (old_from := fault.newest + self.setting) < episode.last_at:
            state = ctx.state
            jobs = state.jobs_on(fault.node, WHOLE_NODE)
            episode.predates = [job for job in jobs if state.jobs[job].started_at > old_from]
        elif episode.predates:
            episode.predates = []

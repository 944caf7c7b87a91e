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

    def opened(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        if episode.time < ctx.now:
            episode.predates = ctx.state.jobs_on(fault.node, WHOLE_NODE)

    def judge(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        if episode.predates:
            state, running = ctx.state, ctx.state.jobs_on(fault.node, WHOLE_NODE) if episode.once else ()
            began = fault.newest + self.setting
            episode.predates = [
                job for job in episode.predates if job in running and state.jobs[job].started_at > began
            ]

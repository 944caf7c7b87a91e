"""An event from long before a job began does not interrupt it: the job has done well enough on that node since.

Such lines come when an agent first reads the kernel log of a node that has been up for weeks.
"""

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import Section
from faultledger.model.fields import Micros
from faultledger.model.names import WHOLE_NODE


class OldEvent(Filter):
    """`demands_on` makes such a fault wait for the jobs' end."""

    name = "old_event"
    section = Section(name, Micros | None, "1d")

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        # One that was fresh when it came has had its node out ever since, so a job that lands there must move.
        if episode.once and (old_from := fault.newest + self.setting) < episode.last_at:
            state = ctx.state
            jobs = state.jobs_on(fault.node, WHOLE_NODE)
            episode.predates_jobs = any(state.jobs[job].started_at > old_from for job in jobs)
        else:
            episode.predates_jobs = False

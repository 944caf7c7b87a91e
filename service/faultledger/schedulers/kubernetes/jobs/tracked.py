"""One job's next steps, from what Kubernetes shows of it and what the service has.

Nothing here has to survive a restart. The service has the UIDs of the pods that a decision is for, and Kubernetes shows
which of those are left, so no decision is carried out twice.
"""

import time
from dataclasses import dataclass

from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import JobEnded, JobPlaced
from faultledger.model.view_types import JobView
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.kubernetes.jobs import entries
from faultledger.schedulers.kubernetes.jobs.finder import JobFinder, KubeJob, job_id
from faultledger.schedulers.kubernetes.jobs.ledger import JobLedger
from faultledger.schedulers.kubernetes.jobs.restarts import Restarts
from faultledger.schedulers.kubernetes.notices import Notices
from faultledger.schedulers.kubernetes.objects import ObjectRef
from faultledger.schedulers.kubernetes.pods import RECOVER, PodRecord
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from faultledger.schedulers.scheduler import JobUpdate

# In seconds.
SOON = 0.0
LATER = 2.0  # for what no watch reports
_SHORT_FOR = 30.0  # before a job that has lost pods is registered without them, so that their fault still finds it
_FAILED_FOR = 15.0  # before a job that has failed is ended, for the same reason
_SAME_NODE_PAUSE = 60.0  # between moves of a job off one node that is out, as when its pods tolerate a cordon
_PODS_A_SECOND = 200  # that one job's entries may list, since a large job's pods start one by one

_EVENTS = {"reschedule": "Rescheduling", "give_back": "Rescheduling", "recovered": "Recovered", "job_failed": "GivenUp"}


@dataclass
class JobContext:
    apply: ApplyContext
    kubernetes: Kubernetes
    finder: JobFinder
    ledger: JobLedger
    notices: Notices
    waits: bool = True  # False for `--once`


class TrackedJob:
    """Times are monotonic."""

    def __init__(self, ctx: JobContext, ref: ObjectRef) -> None:
        self.ref, self.id = ref, job_id(ref)
        self.view: JobView | None = None  # None if the service has no such job
        self.sent: JobPlaced | None = None
        self._ctx = ctx
        self._restarts = Restarts(ctx.kubernetes, ctx.finder, ctx.ledger, dry_run=ctx.apply.dry_run, say=self.say)
        self._again: float | None = None
        self._next_entry_at = 0.0
        self._since: dict[str, float] = {}  # when each state that is waited out began
        self._moved: dict[str, tuple[str, float]] = {}  # by node: the last pod to leave it, and when
        self._said: set[tuple[int, str]] = set()

    def follow(self, job: KubeJob) -> float | None:
        """Takes its next steps. Gives the seconds after which it is due again, even if nothing changes."""
        self._again = None
        is_ours = job.has_opted_in and not self._ctx.ledger.is_shadow
        if is_ours or job.is_suspended_by_us:
            self._restarts.free(job)
        self._restarts.resume(job, is_awaited=self._reschedule is not None)
        if job.is_suspended_by_us or any(pod.is_leaving for pod in job.pods):
            self._come_back(LATER)
        if self.view is None:
            self._register(job)
        elif job.is_wanted or any(pod.accelerators and pod.is_work for pod in job.pods):
            if job.own is None:  # a pod's change leads to its job only through the Job, which is gone
                self._come_back(LATER)
            self._tell_state(job, self.view)
            self._keep_limits(job, self.view, is_ours)
            self._keep_running(job, self.view, is_ours)
        elif not job.shape.has_failed or self._has_lasted("failed", _FAILED_FOR):
            self._ctx.ledger.add(JobEnded(job=self.id))
            self.view = self.sent = None
        return self._again

    def resume(self, job: KubeJob) -> None:
        """The one step that needs nothing of the service."""
        self._restarts.resume(job, is_awaited=True)

    def will_move(self, pod: PodRecord) -> bool:
        view = self.view
        if not view or view.state == "failed" or view.settings["reschedule"] not in ("job", "pod"):
            return False
        listed = next((each for each in view.listed_pods if each["uid"] == pod.uid), None)
        return listed is not None and (view.recovery is not None or not listed.get("device_count"))

    @property
    def _listed(self) -> set[str]:
        return {pod["uid"] for pod in self.view.listed_pods} if self.view else set()

    @property
    def _reschedule(self) -> DecisionJson | None:
        """The decision that awaits new pods."""
        if not (self.view and (recovery := self.view.recovery)):
            return None
        steps = {step.seq for step in recovery.steps if step.action == "reschedule" and not step.outcome}
        return next((each for each in recovery.awaiting if each["seq"] in steps), None)

    def _keep_limits(self, job: KubeJob, view: JobView, is_ours: bool) -> None:
        if view.state == "failed":
            self._restarts.restore_limits(job, forgive=not is_ours)
        elif job.active and not view.recovery:  # with no pods, a label that only they have cannot be seen
            if not is_ours:
                self._restarts.restore_limits(job, forgive=True)
            elif job.shape.is_gang:
                self._restarts.raise_limits(job)

    def _keep_running(self, job: KubeJob, view: JobView, is_ours: bool) -> None:
        may_act = job.is_wanted and job.has_opted_in
        if view.settings["runner"]:
            leaving = [pod for pod in job.pods if pod.uid in view.leaving and not pod.is_leaving]
            if may_act and self._may_move(leaving):
                self._restarts.delete(job, leaving)
            if view.recovery:
                self._restarts.say_wait(job, [pod for pod in job.stopping if pod.uid in view.may_still_train])
            self._register(job)
        elif view.recovery:
            self._come_back(LATER)
            if not (may_act and self._restart(job, view)):
                self._answer(job, view.recovery.recovery)
        elif not (may_act and is_ours and view.state != "failed" and self._report_crash(job, view)):
            self._register(job)

    def _restart(self, job: KubeJob, view: JobView) -> bool:
        """True while a pod that is to be replaced has not stopped."""
        decision, listed = self._reschedule, self._listed
        if decision is None or (decision.get("shadow") and not self._ctx.apply.dry_run):
            return False
        # The service may know the nodes by other names, and has them in the order of their first pods.
        nodes = zip(view.nodes, dict.fromkeys(pod["node"] for pod in view.listed_pods), strict=False)
        faulty = {name for known, name in nodes if known["node"] in decision["nodes"]}
        is_whole = decision["scope"] == "job" and job.shape.is_gang
        pods = [pod for pod in job.pods if pod.uid in listed and (is_whole or pod.node in faulty)]
        if self._may_move([pod for pod in pods if pod.node in faulty]):
            self._restarts.restart(job, pods, decision["seq"], whole=is_whole)
        return not all(pod.has_ended for pod in pods)

    def _may_move(self, pods: list[PodRecord]) -> bool:
        """Not before their nodes that are out are cordoned, or their replacements could be put there."""
        out = {pod.node: pod.uid for pod in sorted(pods, key=lambda pod: pod.uid) if self._ctx.ledger.is_out(pod.node)}
        now = time.monotonic()
        for name, uid in out.items():
            node, (last, moved_at) = self._ctx.kubernetes.nodes.get(name), self._moved.get(name, (uid, now))
            if node and not (node.is_closed or self._ctx.apply.dry_run):
                self._come_back(SOON)
                return False
            if last != uid and now < moved_at + _SAME_NODE_PAUSE:
                self._come_back(LATER)
                return False
        self._moved |= {name: (uid, now) for name, uid in out.items()}
        return True

    def _answer(self, job: KubeJob, recovery: int) -> None:
        running, listed = [pod for pod in job.active if pod.phase == "Running"], self._listed
        has_new = any(pod.uid not in listed for pod in running) or not job.shape.is_gang
        if has_new and job.is_whole(running) and {pod.uid for pod in job.active} != listed:
            self._send(entries.placement(job, self._ctx.kubernetes, recovery))

    def _report_crash(self, job: KubeJob, view: JobView) -> bool:
        """True if it has one, which is then not to be lost by registering the pod's replacement."""
        listed = self._listed
        failed = [pod for pod in job.pods if pod.uid in listed and pod.phase == "Failed" and not pod.is_leaving]
        if not (failed and job.shape.is_gang):
            return False
        if entry := entries.crash(job, failed, listed, self._ctx.kubernetes):
            self._ctx.ledger.add(entry, id=f"crash-{min(listed)}-{view.recoveries}")
        self._come_back(LATER)
        return True

    def _register(self, job: KubeJob) -> None:
        view = self.view
        if not job.active:
            return
        entry = entries.placement(job, self._ctx.kubernetes)
        if view and entries.is_registered(entry, view):
            self._since.clear()
            return
        if not self._holds_back(job):
            for note in job.settings[1]:
                self.say(job, "InvalidSetting", note)
            self._send(entry)

    def _holds_back(self, job: KubeJob) -> bool:
        """Whether its new placement has to wait."""
        view, pause = self.view, self._next_entry_at - time.monotonic()
        is_short = len(job.active) < job.shape.least_pods and not self._listed <= {pod.uid for pod in job.active}
        if view and is_short and not view.settings["runner"]:
            # The review counts an interrupted gang as stopped until it is whole again.
            return not self._has_lasted("short", _SHORT_FOR) or (view.health == "UnHealthy" and job.shape.is_gang)
        if is_early := self._ctx.waits and pause > 0:
            self._come_back(pause)
        return is_early

    def _send(self, entry: JobPlaced) -> None:
        if entry != self.sent:  # or the service has refused it, and will again
            self._ctx.ledger.add(entry)
            self.sent, self._next_entry_at = entry, time.monotonic() + len(entry.pods or ()) / _PODS_A_SECOND
            self._since.clear()
            self._come_back(SOON)

    def _has_lasted(self, state: str, seconds: float) -> bool:
        self._come_back(LATER)
        return not self._ctx.waits or time.monotonic() - self._since.setdefault(state, time.monotonic()) >= seconds

    def _come_back(self, seconds: float) -> None:
        self._again = seconds if self._again is None else min(self._again, seconds)

    def _tell_state(self, job: KubeJob, view: JobView) -> None:
        for decision in view.recovery.awaiting if view.recovery else ():  # it may be from before our start
            self.tell(job, decision)
        if view.settings["reschedule"] == "observe" and view.health == "UnHealthy" and not self._ctx.ledger.is_shadow:
            remedy = "" if job.has_opted_in else f'. With the label {RECOVER}: "true" it would be restarted'
            self.say(job, "Interrupted", f"a fault on {', '.join(view.faulty_nodes[:5])} interrupts it{remedy}")

    def tell(self, job: KubeJob, decision: DecisionJson) -> None:
        if (reason := _EVENTS.get(decision["action"])) and not decision.get("shadow"):
            nodes = ", ".join(decision["nodes"][:5])
            message = f"{nodes}: {decision['reason']}" if nodes and reason != "Recovered" else decision["reason"]
            self.say(job, reason, message, seq=decision["seq"])

    def say(self, job: KubeJob, reason: str, message: str, *, ok: bool = True, seq: int = 0) -> None:
        """Once for each decision, in our output and as an Event."""
        seq = seq or (self._reschedule or {}).get("seq", 0)
        if (seq, message) not in self._said:
            self._said.add((seq, message))
            would = "would have " if self._ctx.apply.dry_run and reason == "Restarting" else ""
            self._ctx.apply.show(JobUpdate(self.id, seq, ok, would + message))
            self._ctx.notices.record(job.head.key if job.head else job.ref, reason, message, seq)

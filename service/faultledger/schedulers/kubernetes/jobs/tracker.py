"""Registers Kubernetes' jobs, and carries out the recoveries of those that have opted in.

It keeps no record of its own. The service has the UIDs of the pods that a decision is for, and Kubernetes shows which
of those are left, so no decision is carried out twice.
"""

import time
import uuid
from dataclasses import dataclass, field
from typing import NoReturn

from faultledger.client import ServiceError
from faultledger.consumers.retrying import WarnOnce
from faultledger.errors import UserError
from faultledger.kubernetes_api import KubernetesError
from faultledger.logs import redact
from faultledger.model.answers import Listing
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import JobEnded, JobPlaced
from faultledger.model.levels import is_out
from faultledger.model.view_types import JobSummary, JobView, NodeView
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.apply.outbox import ApplyOutbox
from faultledger.schedulers.kubernetes.jobs import entries
from faultledger.schedulers.kubernetes.jobs.finder import JobFinder, KubeJob, is_job_id, job_id
from faultledger.schedulers.kubernetes.jobs.restarts import Restarts
from faultledger.schedulers.kubernetes.notices import Notices
from faultledger.schedulers.kubernetes.objects import ObjectRef
from faultledger.schedulers.kubernetes.pods import RECOVER, PodRecord
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from faultledger.schedulers.scheduler import JobUpdate

# In seconds.
_TURN = 0.25
_WAITING_EVERY = 2.0  # between looks at a job that waits for something that no watch reports
_SHORT_FOR = 30.0  # before a job that has lost pods is registered without them, so that their fault still finds it
_FAILED_FOR = 15.0  # before a job that has failed is ended, for the same reason
_SAME_NODE_PAUSE = 60.0  # between moves of a job off one node that is out, as when its pods tolerate a cordon
_PODS_A_SECOND = 200  # that one job's entries may list, since a large job's pods start one by one

_EVENTS = {"reschedule": "Rescheduling", "give_back": "Rescheduling", "recovered": "Recovered", "job_failed": "GivenUp"}


@dataclass
class _Tracked:
    """Times are monotonic."""

    ref: ObjectRef
    view: JobView | None = None  # None if the service has no such job
    is_stale: bool = True
    sent: JobPlaced | None = None
    next_entry_at: float = 0.0
    since: dict[str, float] = field(default_factory=dict)  # when each state that is waited out began
    moved: dict[str, tuple[str, float]] = field(default_factory=dict)  # by node: the last pod to leave it, and when
    said: set[tuple[int, str]] = field(default_factory=set)

    @property
    def listed(self) -> set[str]:
        return {pod["uid"] for pod in self.view.listed_pods} if self.view else set()

    @property
    def reschedule(self) -> DecisionJson | None:
        """The decision that awaits new pods."""
        if not (self.view and (recovery := self.view.recovery)):
            return None
        steps = {step.seq for step in recovery.steps if step.action == "reschedule" and not step.outcome}
        return next((each for each in recovery.awaiting if each["seq"] in steps), None)


class JobTracker:
    def __init__(self, ctx: ApplyContext, kubernetes: Kubernetes) -> None:
        self._ctx, self._client, self._kubernetes = ctx, ctx.client, kubernetes
        self._outbox = ApplyOutbox(ctx.client, ctx.source, dry_run=ctx.dry_run, warn=ctx.warn)
        self._finder = JobFinder(kubernetes.api, kubernetes.pods, ctx.warn)
        self._notices = Notices(kubernetes, ctx.warn, dry_run=ctx.dry_run)
        self._restarts = Restarts(kubernetes, self._finder, dry_run=ctx.dry_run, is_off=self._is_off, say=self._say)
        self._jobs: dict[str, _Tracked] = {}
        self._registered: dict[str, JobSummary] = {}  # as of the last listing
        self._due: dict[ObjectRef, float] = {}
        self._node_views: dict[str, NodeView | None] = {}  # of this turn
        self._seq = 0
        self._is_shadow = self._has_loaded = self._has_failed = False
        self._is_ahead = False  # of the service's views, which may lack our last entries
        self._waits = True

    def once(self) -> bool:
        """Waits for nothing. False if Kubernetes has refused a change."""
        self._waits, self._has_failed = False, False
        try:
            self._kubernetes.nodes.load()
            self._kubernetes.pods.load()
            for mirror in self._finder.mirrors.values():
                try:
                    mirror.load()
                except KubernetesError as error:
                    if error.status != 403:
                        raise
        except KubernetesError as error:
            return error.status == 403  # the applier meets the same trouble, and says so
        while self._notices.set_conditions():
            pass
        self._reload()
        self._follow_jobs()
        return not self._has_failed

    def run(self, interval: float) -> NoReturn:
        for mirror in self._finder.mirrors.values():
            mirror.start()
        trouble, reload_at = WarnOnce(self._ctx.warn), 0.0
        while True:
            try:
                self._notices.set_conditions()
                if not self._is_current():
                    reload_at = 0.0
                    time.sleep(_TURN)
                    continue
                if time.monotonic() >= reload_at or not self._catch_up():
                    self._reload()
                    reload_at = time.monotonic() + interval
                self._follow_jobs()
                trouble.update(None)
            except Exception as error:  # if the thread ended, a job that is suspended would stay so
                if not isinstance(error, UserError):  # the applier meets those too, and says so
                    trouble.update(f"jobs are not followed: {redact(repr(error))}; trying again")
                reload_at = 0.0
                self._resume_unaided()
                time.sleep(_WAITING_EVERY)

    def will_move(self, pod: PodRecord) -> bool:
        """Whether a fault that isolates its node moves it with no eviction."""
        if self._waits and not (
            self._has_loaded or self._kubernetes.nodes.is_refused or self._kubernetes.pods.is_refused
        ):
            return pod.accelerators > 0  # for all that is known yet
        ref = self._finder.job_of(pod)
        view = ref and (tracked := self._jobs.get(job_id(ref))) and tracked.view
        if not view or view.state == "failed" or view.settings["reschedule"] not in ("job", "pod"):
            return False
        listed = next((each for each in view.listed_pods if each["uid"] == pod.uid), None)
        return listed is not None and (view.recovery is not None or not listed.get("device_count"))

    def _is_current(self) -> bool:
        owners = all(mirror.is_current or mirror.is_refused for mirror in self._finder.mirrors.values())
        return owners and self._kubernetes.nodes.is_current and self._kubernetes.pods.is_current

    def _reload(self) -> None:
        fleet = self._client.cluster_status().fleet
        listing = self._client.get("jobs", Listing[JobSummary])
        is_shadow = fleet is not None and fleet.shadow
        has_switched, self._is_shadow, self._seq = is_shadow != self._is_shadow, is_shadow, listing.seq
        self._registered = {each.job: each for each in listing.items if is_job_id(each.job, each.account)}
        self._take_changes()
        for name, tracked in self._jobs.items():
            tracked.sent = None
            if has_switched or _summary(tracked.view) != _summary(self._registered.get(name)):
                self._refresh(tracked)
        if not any(mirror.is_refused for mirror in self._finder.mirrors.values()):
            for name in self._registered.keys() - self._jobs.keys():  # its objects went while nothing watched them
                self._end(name)

    def _catch_up(self) -> bool:
        """False: reload instead."""
        decisions, self._seq = self._client.decisions(self._seq, wait=_TURN, shadow=None)
        for decision in decisions:
            if tracked := self._jobs.get(decision.get("job", "")):
                self._refresh(tracked)
                self._tell(self._finder.find(tracked.ref), decision)
            elif decision["action"] == "isolate":  # an observed job gets no decision of its own
                for ref in filter(None, map(self._finder.job_of, self._kubernetes.pods.group(decision["node"]))):
                    if tracked := self._jobs.get(job_id(ref)):
                        self._refresh(tracked)
        return not any(decision["action"] == "resync" for decision in decisions)

    def _refresh(self, tracked: _Tracked) -> None:
        tracked.is_stale, self._due[tracked.ref] = True, 0.0

    def _take_changes(self) -> None:
        for ref in self._finder.changed.take():
            self._due[ref] = 0.0
            self._jobs.setdefault(job_id(ref), _Tracked(ref, is_stale=job_id(ref) in self._registered))

    def _follow_jobs(self) -> None:
        self._outbox.send()
        if self._is_ahead and self._waits and not self._outbox.is_folded():
            self._resume_unaided()
            return
        self._is_ahead, self._node_views = False, {}
        self._take_changes()
        for ref in [ref for ref, at in self._due.items() if at <= time.monotonic()]:
            job, tracked = self._finder.find(ref), self._jobs.setdefault(job_id(ref), _Tracked(ref))
            if tracked.is_stale:
                tracked.view, tracked.is_stale = self._view(job.id), False
            self._due[ref] = time.monotonic() + _WAITING_EVERY
            try:
                is_waiting = self._follow(job, tracked)
            except KubernetesError as error:
                if error.status not in (404, 409):  # it has changed, and its watch will say how
                    self._say(job, "NotRestarted", f"not changed in Kubernetes: {error}", ok=False)
            else:
                if not (is_waiting or tracked.is_stale):
                    del self._due[ref]
        self._outbox.send()
        self._has_loaded = True

    def _follow(self, job: KubeJob, tracked: _Tracked) -> bool:
        """Takes its next steps. True if it is to be looked at again, though nothing changes."""
        view = tracked.view
        is_ours = job.has_opted_in and not self._is_shadow
        is_suspended = job.head is not None and job.head.suspended_for is not None
        if view is None and not (job.active or is_suspended):
            self._jobs.pop(job.id)
            return False
        if is_ours or is_suspended:
            self._restarts.free(job)
        self._restarts.resume(job, is_awaited=tracked.reschedule is not None)
        if view is None:
            return self._register(job, tracked) or is_suspended
        if not (job.is_wanted or any(pod.accelerators and pod.is_work for pod in job.pods)):
            if not job.shape.has_failed or self._has_lasted(tracked, "failed", _FAILED_FOR):
                self._end(job.id)
            return True
        self._tell_state(job, view)
        if not is_ours or view.state == "failed":
            self._restarts.restore_limits(job, forgive=view.state != "failed")
        elif job.shape.is_gang and job.is_wanted and not view.recovery:
            self._restarts.raise_limits(job)
        may_act = job.is_wanted and job.has_opted_in and (self._ctx.dry_run or not self._is_shadow)
        is_waiting = is_suspended or view.recovery is not None or any(pod.is_leaving for pod in job.pods)
        if view.settings["runner"]:
            leaving = [pod for pod in job.pods if pod.uid in view.leaving and not pod.is_leaving]
            if may_act and self._may_move(tracked, leaving):
                self._restarts.delete(job, leaving)
            return self._register(job, tracked) or is_waiting or bool(leaving)
        if view.recovery:
            if not (may_act and self._restart(job, tracked, view)):
                self._answer(job, tracked, view.recovery.recovery)
            return True
        if is_ours and job.is_wanted and view.state != "failed" and self._report_crash(job, tracked):
            return True
        return self._register(job, tracked) or is_waiting

    def _restart(self, job: KubeJob, tracked: _Tracked, view: JobView) -> bool:
        """True while a pod that is to be replaced has not stopped."""
        decision, listed = tracked.reschedule, tracked.listed
        if decision is None or (decision.get("shadow") and not self._ctx.dry_run):
            return False
        # The service may know the nodes by other names, and has them in the order of their first pods.
        names = dict(
            zip(
                (each["node"] for each in view.nodes),
                dict.fromkeys(each["node"] for each in view.listed_pods),
                strict=False,
            )
        )
        faulty = {names.get(name) for name in decision["nodes"]}
        is_whole = decision["scope"] == "job" and job.shape.is_gang
        pods = [pod for pod in job.pods if pod.uid in listed and (is_whole or pod.node in faulty)]
        if self._may_move(tracked, [pod for pod in pods if pod.node in faulty]):
            self._restarts.restart(job, pods, decision["seq"], whole=is_whole)
        return not all(pod.has_ended for pod in pods)

    def _may_move(self, tracked: _Tracked, pods: list[PodRecord]) -> bool:
        """Not before their nodes that are out are cordoned, or their replacements could be put there."""
        out = {pod.node: pod.uid for pod in pods if (view := self._node(pod.node)) and is_out(view.live_action)}
        now = time.monotonic()
        for name, uid in out.items():
            node, (last, moved_at) = self._kubernetes.nodes.get(name), tracked.moved.get(name, (uid, now))
            if (node and not (node.is_closed or self._ctx.dry_run)) or (
                last != uid and now < moved_at + _SAME_NODE_PAUSE
            ):
                self._due[tracked.ref] = 0.0 if last == uid else moved_at + _SAME_NODE_PAUSE
                return False
        tracked.moved |= {name: (uid, now) for name, uid in out.items()}
        return True

    def _answer(self, job: KubeJob, tracked: _Tracked, recovery: int) -> None:
        running = [pod for pod in job.active if pod.phase == "Running"]
        has_new = any(pod.uid not in tracked.listed for pod in running) or not job.shape.is_gang
        if has_new and job.is_whole(running) and {pod.uid for pod in job.active} != tracked.listed:
            self._send(tracked, entries.placement(job, self._kubernetes, recovery))

    def _report_crash(self, job: KubeJob, tracked: _Tracked) -> bool:
        """True if it has one, which is then not to be lost by registering the pod's replacement."""
        listed = tracked.listed
        failed = [pod for pod in job.pods if pod.uid in listed and pod.phase == "Failed" and not pod.is_leaving]
        if not (failed and job.shape.is_gang):
            return False
        if entry := entries.crash(job, failed, listed, self._kubernetes):
            self._outbox.add(f"crash-{min(listed)}-{tracked.view and tracked.view.recoveries}", entry)
            self._is_ahead = tracked.is_stale = True
        return True

    def _register(self, job: KubeJob, tracked: _Tracked) -> bool:
        """True if that has to wait."""
        view = tracked.view
        if not job.active:
            return False
        entry = entries.placement(job, self._kubernetes)
        if view and entries.is_registered(entry, view):
            tracked.since.clear()
            return False
        has_lost_pods = not tracked.listed <= {pod.uid for pod in job.active}
        if (
            view
            and has_lost_pods
            and len(job.active) < (job.shape.least or entry.size or 0)
            and not view.settings["runner"]
        ):
            # The review counts an interrupted job as stopped until it is whole again.
            if (view.health == "UnHealthy" and job.shape.is_gang) or not self._has_lasted(tracked, "short", _SHORT_FOR):
                return True
        elif self._waits and time.monotonic() < tracked.next_entry_at:
            self._due[job.ref] = tracked.next_entry_at
            return True
        for note in job.settings[1]:
            self._say(job, "InvalidSetting", note)
        self._send(tracked, entry)
        return False

    def _send(self, tracked: _Tracked, entry: JobPlaced) -> None:
        if entry != tracked.sent:  # or the service has refused it, and will again
            self._outbox.add(uuid.uuid4().hex, entry)
            tracked.sent, tracked.next_entry_at = entry, time.monotonic() + len(entry.pods or ()) / _PODS_A_SECOND
            tracked.since.clear()
            self._is_ahead = True
            self._refresh(tracked)

    def _end(self, name: str) -> None:
        self._outbox.add(uuid.uuid4().hex, JobEnded(job=name))
        self._is_ahead = True
        self._registered.pop(name, None)
        if tracked := self._jobs.get(name):
            tracked.view, tracked.sent = None, None

    def _resume_unaided(self) -> None:
        """A job that we have suspended does not wait for the service."""
        for mirror in self._finder.mirrors.values() if self._is_current() else ():
            for each in mirror.all():
                if each.suspended_for:
                    for ref in self._finder.jobs_under(each):
                        try:
                            self._restarts.resume(self._finder.find(ref), is_awaited=True)
                        except KubernetesError:
                            continue  # it is tried again in a moment

    def _has_lasted(self, tracked: _Tracked, state: str, seconds: float) -> bool:
        return not self._waits or time.monotonic() - tracked.since.setdefault(state, time.monotonic()) >= seconds

    def _view(self, name: str) -> JobView | None:
        try:
            return self._client.job(name)
        except ServiceError as error:
            if error.status != 404:
                raise
            return None

    def _node(self, name: str) -> NodeView | None:
        if name not in self._node_views:
            try:
                self._node_views[name] = self._client.node(name)
            except ServiceError as error:
                if error.status != 404:
                    raise
        return self._node_views.setdefault(name, None)

    def _is_off(self, node: str, since: float) -> bool:
        view = self._node(node)
        return view is not None and view.powered_off_at is not None and view.powered_off_at.timestamp() > since

    def _tell_state(self, job: KubeJob, view: JobView) -> None:
        for decision in view.recovery.awaiting if view.recovery else ():  # it may be from before our start
            self._tell(job, decision)
        if view.settings["reschedule"] == "observe" and view.health == "UnHealthy" and not self._is_shadow:
            remedy = f'With the label {RECOVER}: "true" it would be restarted'
            self._say(job, "Interrupted", f"a fault on {', '.join(view.faulty_nodes[:5])} interrupts it. {remedy}")

    def _tell(self, job: KubeJob, decision: DecisionJson) -> None:
        if (reason := _EVENTS.get(decision["action"])) and not decision.get("shadow"):
            nodes = ", ".join(decision["nodes"][:5])
            message = f"{nodes}: {decision['reason']}" if nodes and reason != "Recovered" else decision["reason"]
            self._say(job, reason, message, seq=decision["seq"])

    def _say(self, job: KubeJob, reason: str, message: str, *, ok: bool = True, seq: int = 0) -> None:
        """Once for each decision, in our output and as an Event."""
        self._has_failed |= not ok
        tracked = self._jobs.setdefault(job.id, _Tracked(job.ref))
        seq = seq or (tracked.reschedule or {}).get("seq", 0)
        if (seq, message) not in tracked.said:
            tracked.said.add((seq, message))
            would = "in a dry run: " if self._ctx.dry_run and reason == "Restarting" else ""
            self._ctx.show(JobUpdate(job.id, seq, ok, would + message))
            self._notices.record(job.head.key if job.head else job.ref, reason, message, seq)


def _summary(job: JobSummary | None) -> object:
    return job and (job.started_at, job.state, job.health, job.recoveries, job.recovery and len(job.recovery.steps))

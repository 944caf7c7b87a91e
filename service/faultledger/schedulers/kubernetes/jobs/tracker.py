"""Follows Kubernetes' jobs: gives each its turn when its objects have changed, or the service has decided about it."""

import time
from contextlib import suppress
from typing import NoReturn

from faultledger.client import ServiceError
from faultledger.consumers.retrying import WarnOnce, is_outage
from faultledger.errors import redact
from faultledger.kubernetes_api import KubernetesError
from faultledger.model.answers import Listing
from faultledger.model.entries import JobEnded
from faultledger.model.view_types import JobSummary
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.kubernetes.jobs.finder import JobFinder, is_job_id, job_id
from faultledger.schedulers.kubernetes.jobs.ledger import JobLedger
from faultledger.schedulers.kubernetes.jobs.tracked import LATER, JobContext, TrackedJob
from faultledger.schedulers.kubernetes.kinds.batch import JOB
from faultledger.schedulers.kubernetes.notices import Notices
from faultledger.schedulers.kubernetes.objects import ObjectRef
from faultledger.schedulers.kubernetes.pods import PodRecord
from faultledger.schedulers.kubernetes.scheduler import Kubernetes

_TURN = 0.25  # seconds
_LONGEST_TURN = 1.0  # so that thousands of jobs at the start do not keep a decision waiting


class JobTracker:
    def __init__(self, ctx: ApplyContext, kubernetes: Kubernetes) -> None:
        self._client, self._warn, self._kubernetes = ctx.client, ctx.warn, kubernetes
        self._finder, self._ledger = JobFinder(kubernetes.api, kubernetes.pods, ctx.warn), JobLedger(ctx)
        self._notices = Notices(kubernetes, ctx.warn, dry_run=ctx.dry_run)
        self._ctx = JobContext(ctx, kubernetes, self._finder, self._ledger, self._notices)
        self._jobs: dict[str, TrackedJob] = {}
        self._due: dict[str, float] = {}  # monotonic; 0 for one that a decision waits for
        self._seq: int | None = None

    def once(self) -> bool:
        """Waits for nothing. False if Kubernetes has refused a change."""
        self._ctx.waits = False
        try:
            self._kubernetes.nodes.load()
            self._kubernetes.pods.load()
        except KubernetesError as error:
            return error.status == 403  # the applier meets the same trouble, and says so
        for mirror in self._finder.mirrors.values():
            try:
                mirror.load()
            except KubernetesError as error:
                self._warn(f"cannot list {mirror.path}: {error}")
        while self._notices.set_conditions():
            pass
        self._ledger.begin_turn()
        self._reload()
        return self._follow_jobs()

    def run(self, interval: float) -> NoReturn:
        for mirror in self._finder.mirrors.values():
            mirror.start()
        for mirror in self._finder.mirrors.values():
            mirror.wait()
        trouble, reload_at = WarnOnce(self._warn), 0.0
        while True:
            try:
                self._notices.set_conditions()
                if not self._is_current():
                    time.sleep(_TURN)
                    continue
                self._catch_up()
                if not self._ledger.begin_turn():
                    self._resume_unaided()
                    continue
                if self._seq is None or time.monotonic() >= reload_at:
                    self._reload()
                    reload_at = time.monotonic() + interval
                self._follow_jobs()
                trouble.update(None)
            except Exception as error:  # if the thread ended, a job that is suspended would stay so
                if not is_outage(error):  # the applier meets that too, and says so
                    trouble.update(f"jobs are not followed: {redact(str(error))}; trying again")
                self._resume_unaided()
                time.sleep(LATER)

    def will_move(self, pod: PodRecord) -> bool:
        """Whether a fault that isolates its node moves it with no eviction, or may for all that is known yet."""
        if not pod.accelerators or self._kubernetes.nodes.is_failing or self._kubernetes.pods.is_failing:
            return False
        if self._seq is None:
            return self._ctx.waits
        ref = self._finder.job_of(pod)
        tracked = self._jobs.get(job_id(ref)) if ref else None
        if tracked and tracked.view is None:
            return self._ctx.waits and self._finder.find(tracked.ref).has_opted_in
        return tracked is not None and tracked.will_move(pod)

    def _is_current(self) -> bool:
        return self._kubernetes.nodes.is_current and self._kubernetes.pods.is_current

    def _reload(self) -> None:
        """Finds what no decision tells of."""
        fleet = self._client.cluster_status().fleet
        listing = self._client.get("jobs", Listing[JobSummary])
        registered = {each.job: each for each in listing.items if is_job_id(each.job, each.account)}
        is_shadow = fleet is not None and fleet.shadow
        is_all_new, self._ledger.is_shadow = self._seq is None or is_shadow != self._ledger.is_shadow, is_shadow
        self._take_changes()
        for name, tracked in self._jobs.items():
            tracked.sent, now = None, registered.get(name)
            if _summary(tracked.view) != _summary(now) or (is_all_new and now):
                self._refresh(name, is_urgent=now is not None and now.recovery is not None)
        if not self._finder.mirrors[JOB].is_failing:  # the pods of any other kind name their job themselves
            for name in registered.keys() - self._jobs.keys():  # its objects went while nothing watched them
                self._ledger.add(JobEnded(job=name))
                self._ledger.outdated.remove(name)
        self._seq = listing.seq if self._seq is None else self._seq

    def _catch_up(self) -> None:
        if self._seq is None:
            time.sleep(_TURN)
            return
        try:
            decisions, self._seq = self._client.decisions(self._seq, wait=_TURN, shadow=None)
        except ServiceError as error:
            if error.status != 409:  # the log was restored to before our cursor
                raise
            decisions, self._seq = [], None
        for decision in decisions:
            if tracked := self._jobs.get(decision.get("job", "")):
                self._refresh(tracked.id, is_urgent=True)
                tracked.tell(self._finder.find(tracked.ref), decision)
            elif decision["action"] == "isolate":  # an observed job gets no decision of its own
                for ref in filter(None, map(self._finder.job_of, self._kubernetes.pods.group(decision["node"]))):
                    self._refresh(self._track(ref).id)
            elif decision["action"] == "resync":
                self._seq = None

    def _track(self, ref: ObjectRef) -> TrackedJob:
        return self._jobs.get(job_id(ref)) or self._jobs.setdefault(job_id(ref), TrackedJob(self._ctx, ref))

    def _refresh(self, name: str, *, is_urgent: bool = False) -> None:
        self._ledger.outdated.add(name)
        self._due[name] = 0.0 if is_urgent else min(time.monotonic(), self._due.get(name, float("inf")))

    def _take_changes(self) -> None:
        for tracked in map(self._track, self._finder.changed.take()):
            self._due[tracked.id] = min(time.monotonic(), self._due.get(tracked.id, float("inf")))
            if tracked.view:  # its runners may have placed it since
                self._ledger.outdated.add(tracked.id)

    def _follow_jobs(self) -> bool:
        self._take_changes()
        now, is_ok = time.monotonic(), True
        for name in sorted((name for name, at in self._due.items() if at <= now), key=self._due.__getitem__):
            if self._ctx.waits and time.monotonic() > now + _LONGEST_TURN:
                break
            is_ok &= self._follow(self._jobs[name])
        self._ledger.send()
        return is_ok

    def _follow(self, tracked: TrackedJob) -> bool:
        job, name = self._finder.find(tracked.ref), tracked.id
        self._due[name] = time.monotonic() + LATER
        if not self._finder.can_follow(job):
            return True
        try:
            if name in self._ledger.outdated:
                tracked.view = self._ledger.job(name)
                self._ledger.outdated.remove(name)
            again = tracked.follow(job)
        except KubernetesError as error:
            if error.status in (404, 409):  # it has changed, and its watch will say how
                return True
            tracked.say(job, "NotRestarted", f"not changed in Kubernetes: {error}", ok=False)
            return False
        except Exception as error:  # one user's odd job must not hold up everyone else's
            if is_outage(error) or (isinstance(error, ServiceError) and error.status in (401, 403, 429)):
                raise  # that is every job's trouble
            tracked.say(job, "NotRestarted", f"it is not followed: {redact(str(error))}", ok=False)
            return False
        if again is not None:
            self._due[name] = time.monotonic() + again
        else:
            del self._due[name]
            if not (tracked.view or job.active):
                del self._jobs[name]
                self._ledger.outdated.discard(name)
        return True

    def _resume_unaided(self) -> None:
        """A job that we have suspended does not wait for the service."""
        for mirror in self._finder.mirrors.values() if self._is_current() else ():
            for ref in (ref for each in mirror.all() if each.suspended_for for ref in self._finder.jobs_under(each)):
                if self._finder.can_follow(job := self._finder.find(ref)):
                    with suppress(KubernetesError):  # it is tried again in a moment
                        self._track(ref).resume(job)


def _summary(job: JobSummary | None) -> object:
    return job and (job.started_at, job.state, job.health, job.recoveries, job.recovery and len(job.recovery.steps))

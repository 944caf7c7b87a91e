"""Finds a job's objects and pods, by their controllers' references and never by a label."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from faultledger.formats.mindcluster import job_labels
from faultledger.kubernetes_api import KubernetesApi
from faultledger.schedulers.kubernetes.kinds import KINDS
from faultledger.schedulers.kubernetes.kinds.batch import JOB
from faultledger.schedulers.kubernetes.kinds.jobset import JOB_SET, TRAIN_JOB
from faultledger.schedulers.kubernetes.kinds.kind import JobKind, JobObject, JobShape
from faultledger.schedulers.kubernetes.mirror import ChangedKeys, Mirror
from faultledger.schedulers.kubernetes.objects import ObjectRef
from faultledger.schedulers.kubernetes.pods import LONGEST_MARK, RECOVER, PodRecord

_KINDS = {(kind.api_version, kind.name): kind for kind in KINDS}
_LONGEST_NAME = 150  # of a job, within its id
_MOST_NOTES = 10  # each is an Event


def job_id(ref: ObjectRef) -> str:
    return f"{ref.namespace}.{ref.name[:_LONGEST_NAME]}.{ref.uid[:8]}"


def is_job_id(job: str, namespace: str | None) -> bool:
    return bool(namespace and re.fullmatch(rf"{re.escape(namespace)}\.[a-z0-9.-]+\.[0-9a-f]{{8}}", job))


@dataclass
class KubeJob:
    """As it was a moment ago."""

    ref: ObjectRef
    kind: JobKind
    own: JobObject | None  # None once it is deleted
    head: JobObject | None  # the one that its user made: that, or the TrainJob above it
    batch_jobs: list[JobObject]
    pods: list[PodRecord]  # with and without accelerators

    @property
    def id(self) -> str:
        return job_id(self.ref)

    @property
    def shape(self) -> JobShape:
        return self.own.shape if self.own else JobShape()

    @property
    def is_wanted(self) -> bool:
        """Whether its controller is to keep its pods running, but for a restart of ours."""
        if not (self.own and self.head) or self.own.shape.is_over or self.head.shape.is_over:
            return False
        return self.is_suspended_by_us or not self.head.shape.is_suspended

    @property
    def is_suspended_by_us(self) -> bool:
        return self.head is not None and self.head.suspended_for is not None

    @cached_property
    def active(self) -> list[PodRecord]:
        """The pods that have been given accelerators, and are to go on."""
        return [pod for pod in self.pods if pod.accelerators and pod.node and not (pod.has_ended or pod.is_leaving)]

    @property
    def stopping(self) -> list[PodRecord]:
        """The pods with accelerators that are being deleted, and may still be running."""
        return [pod for pod in self.pods if pod.accelerators and pod.node and pod.is_leaving and not pod.has_ended]

    def is_whole(self, pods: list[PodRecord]) -> bool:
        done = sum(1 for pod in self.pods if pod.accelerators and pod.phase == "Succeeded" and not pod.is_leaving)
        return bool(pods) and len(pods) + done >= self.shape.least_pods

    @cached_property
    def settings(self) -> tuple[dict[str, Any], list[str]]:
        """The fields of its `job` entry, and a note on each value that was not taken as written."""
        marks: dict[str, str] = {}
        for pod in self.pods:
            marks |= pod.marks
        for each in filter(None, (*self.batch_jobs, self.own, self.head)):
            marks |= each.settings
        too_long = [key for key in job_labels.KEYS if len(marks.get(key, "")) > LONGEST_MARK]
        labels = {key: value for key, value in marks.items() if key in job_labels.KEYS and key not in too_long}
        consent, is_clusterd = marks.get(RECOVER), "fault-scheduling" in labels
        if consent == "true" or (consent is None and is_clusterd):
            fields, notes = job_labels.job_settings(labels, complete=is_clusterd)
            notes = [*(f"{key} is longer than {LONGEST_MARK} characters; ignored" for key in too_long), *notes]
            return {"reschedule": "job"} | fields, notes[:_MOST_NOTES]
        is_plain = consent in (None, "false")
        return {"reschedule": "observe"}, [] if is_plain else [f'{RECOVER} is {consent!r}, and only "true" opts in']

    @property
    def has_opted_in(self) -> bool:
        return self.settings[0]["reschedule"] in ("job", "pod")


class JobFinder:
    def __init__(self, api: KubernetesApi, pods: Mirror[PodRecord], warn: Callable[[str], None]) -> None:
        self.changed = ChangedKeys[ObjectRef]()
        self.mirrors = {
            kind: Mirror(api, kind.path, kind.read, warn, lambda each: [each.parent] if each.parent else [])
            for kind in KINDS
        }
        self._pods = pods
        pods.listeners.append(self._follow_pod)
        for mirror in self.mirrors.values():
            mirror.listeners.append(self._follow_object)

    def job_of(self, pod: PodRecord) -> ObjectRef | None:
        if pod.owner is None or (kind := _kind_of(pod.owner)) is None:
            return None
        if kind is not JOB:  # whoever makes a pod can write any text in its reference
            return pod.owner if is_job_id(job_id(pod.owner), pod.namespace) else None
        batch_job = self.mirrors[JOB].get(pod.owner)
        return _job_of_object(batch_job) if batch_job else None

    def can_follow(self, job: KubeJob) -> bool:
        """One operator's broken webhook, or a missing right, holds up only the jobs of that kind."""
        kinds = [job.kind]
        if job.kind is JOB_SET:
            has_train_job = job.own and job.own.parent and _kind_of(job.own.parent) is TRAIN_JOB
            kinds += [JOB, TRAIN_JOB] if has_train_job else [JOB]
        return not any(self.mirrors[kind].is_failing for kind in kinds)

    def jobs_under(self, each: JobObject) -> list[ObjectRef]:
        if each.kind is TRAIN_JOB:
            return [job_set.key for job_set in self.mirrors[JOB_SET].group(each.key)]
        return [_job_of_object(each)]

    def find(self, ref: ObjectRef) -> KubeJob:
        kind = _KINDS[ref.api_version, ref.kind]
        own = self.mirrors[kind].get(ref)
        above = self.mirrors[TRAIN_JOB].get(own.parent) if own and kind is JOB_SET else None
        batch_jobs = self.mirrors[JOB].group(ref) if kind is JOB_SET else [own] if own and kind is JOB else []
        owners = [each.key for each in batch_jobs] if kind is JOB_SET else [ref]
        pods = [pod for owner in owners for pod in self._pods.group(owner)]
        return KubeJob(ref, kind, own, above or own, batch_jobs, pods)

    def _follow_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        for pod in filter(None, (old, new)):
            if ref := self.job_of(pod):
                self.changed.add(ref)

    def _follow_object(self, old: JobObject | None, new: JobObject | None) -> None:
        for each in filter(None, (old, new)):
            for ref in self.jobs_under(each):
                self.changed.add(ref)


def _kind_of(ref: ObjectRef) -> JobKind | None:
    return _KINDS.get((ref.api_version, ref.kind))


def _job_of_object(each: JobObject) -> ObjectRef:
    parent = each.parent if each.kind is JOB else None
    is_part = parent and _kind_of(parent) is JOB_SET and is_job_id(job_id(parent), parent.namespace)
    return parent if parent and is_part else each.key

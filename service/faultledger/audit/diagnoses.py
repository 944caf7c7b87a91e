"""What jobs' runners have found: a job's diagnoses, and each time that a job named a node."""

from datetime import datetime

from msgspec import Struct

from faultledger.audit.names import names_of
from faultledger.model.entries import JobDiagnosis
from faultledger.model.events import NAMINGS, Diagnosed
from faultledger.model.names import name_key
from faultledger.store.connection.database import Connection
from faultledger.store.history import events
from faultledger.store.history.results import TimelineEvent
from faultledger.store.ledger.timeline import AsOf


class PastDiagnosis(Struct, kw_only=True):
    time: datetime
    position: int
    symptom: str
    text: str
    culprit: str | None
    is_fault: bool  # else it was a notice, which stopped nothing
    diagnosis: JobDiagnosis


class Diagnoses(Struct):
    items: list[PastDiagnosis]
    more: bool


class Namings(Struct):
    items: list[TimelineEvent]
    more: bool


def diagnoses_of(connection: Connection, cluster: str, job: str, at: datetime | None, limit: int) -> Diagnoses:
    found = events.diagnoses_of_job(AsOf(connection, cluster, at), job.strip(), limit + 1)
    items = [
        PastDiagnosis(
            time=event.at,
            position=event.position,
            symptom=(data := event.read(Diagnosed)).symptom,
            text=event.text,
            culprit=data.culprit,
            is_fault=data.is_fault,
            diagnosis=data.diagnosis,
        )
        for event in found[:limit]
    ]
    return Diagnoses(items, more=len(found) > limit)


def namings_of(connection: Connection, cluster: str, node: str, at: datetime | None, limit: int) -> Namings:
    as_of = AsOf(connection, cluster, at)
    found = events.events_of(as_of, list(map(name_key, names_of(as_of, node))), kinds=list(NAMINGS))
    return Namings([event.in_timeline() for event in reversed(found[-limit:])], more=len(found) > limit)

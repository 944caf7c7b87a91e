"""Runs timelines through the engine on a virtual clock. Times are seconds from START."""

from datetime import UTC, datetime

from faultledger.core.engine import Engine
from faultledger.formats.parsing import parse_entry
from faultledger.model.decisions import as_json
from faultledger.model.events import TABULATED
from faultledger.model.times import SECOND, span, to_datetime, to_micros

START = to_micros(datetime(2026, 3, 1, tzinfo=UTC))
STANDINGS = ("release", "degrade", "cordon", "isolate")


def entry_of(fields):
    times = {key: to_datetime(START + span(fields[key])) for key in ("time", "from", "since") if key in fields}
    return parse_entry({key: value for key, value in fields.items() if key != "at"} | times, trusted=True)


class Timeline:
    def __init__(self, **policy):
        self.engine = Engine()
        self.engine.start_policy(policy)
        self.decisions, self.notes, self.gpu_counts, self.incidents, self.tasks = [], [], [], {}, {}
        self.events, self.stops = [], {}
        self.rows, self.faults, self.outages, self.repairs, self.jobs, self.recoveries = {}, {}, {}, {}, {}, {}

    @property
    def state(self):
        return self.engine.state

    def add(self, at, type="report", **fields):
        """Folds one entry. Write `for_` for `for`. Gives the decisions since the last call."""
        entry = entry_of({"type": type} | {key.removesuffix("_"): value for key, value in fields.items()})
        self.engine.apply(self.engine.position + 1, START + span(at), entry)
        return self.collect()

    def occur(self, at, node="a", code="E1", level="SeparateNPU", **fields):
        return self.add(at, node=node, code=code, level=level, **fields)

    def recover(self, at, node="a", code="E1", **fields):
        return self.add(at, node=node, code=code, assertion="recover", **fields)

    def until(self, at):
        self.engine.advance(START + span(at))
        return self.collect()

    def collect(self):
        output = self.engine.drain()
        self.rows.update({(row.kind, row.key): row for row in output.state})
        self.faults.update({record.position: record for record in output.faults})
        self.outages.update({record.started_seq: record for record in output.outages})
        self.jobs.update({record.position: record for record in output.jobs})
        self.recoveries.update({(record.job_position, record.recovery): record for record in output.recoveries})
        self.repairs.update({record.seq: record for record in output.repairs})
        self.tasks.update({(record.seq, record.node_key): record for record in output.repairs})
        self.incidents.update({record.incident: record for record in output.incidents})
        self.stops.update({(each.job_position, each.at, each.recovery): each for each in output.stops})
        self.gpu_counts += output.gpu_counts
        self.events += output.events
        self.notes += [each for each in output.events if each.kind not in ("order", "answer", *TABULATED)]
        new = [as_json(issued.decision) | {"at": (issued.at - START) / SECOND} for issued in output.decisions]
        self.decisions += new
        return new

    def reload(self):
        self.engine = Engine()
        self.engine.load(self.rows.values())

    def stored(self):
        return {key: row.value for key, row in self.rows.items() if row.value is not None}

    def seen(self, *fields, only=None):
        """Each decision as (at, action, *fields)."""
        chosen = [decision for decision in self.decisions if only is None or decision["action"] in only]
        return [(decision["at"], decision["action"], *map(decision.get, fields)) for decision in chosen]


def actions(decisions):
    return [decision["action"] for decision in decisions]

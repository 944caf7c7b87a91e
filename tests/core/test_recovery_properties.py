"""Jobs under an agent whose answers get lost, repeated, delayed or wrong, and a scheduler that may never come."""

import os

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from faultledger.core.jobs import views as job_views
from tests.core.random_logs import LEVELS, random_answer, random_inventory, random_job
from tests.core.timeline import Timeline

FLEET = [f"n{number}" for number in range(9)]
JOBS = {"j": FLEET[:3], "k": FLEET[3:5]}
AWAITS = {
    "stop_train": "stopped",
    "pause_train": "stopped",
    "global_fault": "offer",
    "change_strategy": "result",
    "save_and_exit": "result",
    "stress_test": "tested",
}
jobs, randoms = st.sampled_from(sorted(JOBS)), st.randoms(use_true_random=True)


class Recoveries(RuleBasedStateMachine):
    @initialize(random=randoms)
    def start(self, random):
        self.timeline, self.at, self.sent = Timeline(guard=None), 0, []
        for node in FLEET:
            self.add(random_inventory(random, node) | {"aliases": []})
        self.entries = {job: random_job(random, job, nodes) | {"for": None} for job, nodes in JOBS.items()}
        for entry in self.entries.values():
            self.add(entry)

    def add(self, entry):
        return self.timeline.add(self.at, **entry)

    @rule(node=st.sampled_from(FLEET), level=st.sampled_from([None, *LEVELS]), random=randoms)
    def fault(self, node, level, random):
        code, assertion = random.choice(["E1", "80E01801"]), random.choice(["occur", "once", "recover"])
        self.add({"node": node, "device": random.choice("01"), "code": code, "level": level, "assertion": assertion})

    @rule(job=jobs, random=randoms, steps=st.integers(1, 5))
    def answer_in_turn(self, job, random, steps):
        for _ in range(steps):
            recovery = job_views.job(self.timeline.state, job).recovery
            if recovery and recovery.awaiting and (asked := recovery.awaiting[0])["action"] in AWAITS:
                awaited = {"message": AWAITS[asked["action"]], "strategy": asked.get("strategy", "dump")}
                self.sent.append(random_answer(random, job, recovery.recovery) | awaited)
                self.add(self.sent[-1])
            self.wait(11)

    @rule(random=randoms)
    def repeat_an_old_answer(self, random):
        if self.sent:
            self.add(random.choice(self.sent))

    @rule(job=jobs, random=randoms)
    def answer_anything(self, job, random):
        self.add(random_answer(random, job, max(1, self.timeline.state.jobs[job].recoveries)))

    @rule(job=jobs, random=randoms)
    def answer_for_another_recovery(self, job, random):
        self.wait(0)
        answer = random_answer(random, job, self.timeline.state.jobs[job].recoveries + 1)
        assert answer["message"] == "fault" or self.add(answer) == []

    @rule(job=jobs)
    def place_on_the_spares(self, job):
        recovery = job_views.job(self.timeline.state, job).recovery
        asked = [d for d in self.timeline.decisions if d.get("job") == job and "spares" in d]
        moves = (
            {old: new for old, new in zip(asked[-1]["nodes"], asked[-1]["spares"], strict=True) if new} if asked else {}
        )
        pods = self.entries[job]["nodes"]
        if not set(moves.values()) & {pod["node"] for pod in pods}:
            self.entries[job]["nodes"] = [pod | {"node": moves.get(pod["node"], pod["node"])} for pod in pods]
        decisions = self.add(self.entries[job])
        assert not (recovery and recovery.state == "placing") or "recovered" in [d["action"] for d in decisions]

    @rule(job=jobs)
    def ask_for_a_stress_test(self, job):
        self.add({"type": "stress_test", "job": job})

    @rule(seconds=st.sampled_from([1, 31, 61, 901]))
    def wait(self, seconds):
        self.at += seconds
        self.timeline.until(self.at)

    @rule()
    def restart_the_service(self):
        self.timeline.reload()

    @invariant()
    def one_recovery_at_a_time_and_no_strategy_twice(self):
        for job in JOBS:
            decisions = [decision for decision in self.timeline.decisions if decision.get("job") == job]
            numbers = [decision["recovery"] for decision in decisions]
            assert numbers == sorted(numbers) and set(numbers) == set(range(1, len(set(numbers)) + 1))
            tried = [(d["recovery"], d["strategy"]) for d in decisions if d["action"] == "change_strategy"]
            assert len(tried) == len(set(tried))
            records = [record for record in self.timeline.recoveries.values() if record.job == job]
            assert all(record.ended_at is not None for record in records[:-1])

    @invariant()
    def no_device_is_reserved_twice(self):
        reserved = []
        for job in self.timeline.state.jobs.values():
            reserved += (
                [(n, d) for n, devices in job.recovery.reserved.items() for d in devices] if job.recovery else []
            )
        assert len(reserved) == len(set(reserved))

    def teardown(self):
        """With nobody left to answer, every recovery ends or waits for a placement alone."""
        if hasattr(self, "timeline"):
            self.wait(86_400)
            for job in job_views.jobs(self.timeline.state):
                assert job.recovery is None or (job.recovery.state, job.recovery.awaiting[0]["scope"]) == (
                    "placing",
                    "job",
                )


TestRecoveries = Recoveries.TestCase
TestRecoveries.settings = settings(
    max_examples=2 * int(os.environ.get("FAULTLEDGER_TEST_SEEDS", "15")),
    stateful_step_count=60,
    deadline=None,
    derandomize=True,
    database=None,
)

"""One run: steady load, a seeded series of failures with a probe after each, and the evidence for the checker."""

import gc
import itertools
import os
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from tests.chaos import workload
from tests.chaos.checker import Evidence, Json, check
from tests.chaos.clients import STREAMS, Consumer, Sender
from tests.chaos.failures import (
    FAILURES,
    POSTGRES_PROMOTION,
    POSTGRES_RETURN,
    REDIS_PROMOTION,
    REDIS_RETURN,
    WORKER_DEATH,
    WORKER_FREEZE,
    Failure,
)
from tests.chaos.target import Site, open_site
from tests.support import eventually, run_cli

CLUSTERS = ("north", "south", "east", "trial")  # the last goes in and out of shadow mode
TWO_AT_ONCE = "the end of two failures at once"
TWO_WITH_PROMOTION = "the end of two, one being a promotion"
RATE = 200  # the entries sent a second, over all clusters, besides the answers to decisions
_PATIENCE = 180
_CAUGHT_UP = 1000  # entries left to fold
# If this grows from round to round, the machine cannot keep up with the rate, and the delays say nothing of a failure.
_BACKLOG = """SELECT sum(c.position - f.position) AS entries
              FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name"""
# Two failures at once never strike the same kind of part.
_KINDRED = ({WORKER_DEATH, WORKER_FREEZE}, {POSTGRES_RETURN, POSTGRES_PROMOTION}, {REDIS_RETURN, REDIS_PROMOTION})


class Round(NamedTuple):
    failures: list[Failure]
    outage: float
    seed: int


@dataclass
class Outcome:
    injected: Counter[str] = field(default_factory=Counter)
    delays: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    machine_load: list[float] = field(default_factory=list)
    seconds: float = 0
    tally: Counter[str] = field(default_factory=Counter)
    acknowledged: int = 0  # entries, within `seconds`
    logged: Counter[str] = field(default_factory=Counter)
    decided: Counter[str] = field(default_factory=Counter)
    sample: Evidence | None = None  # the first cluster's: all of a long run's would not fit in memory
    defects: list[str] = field(default_factory=list)


def plan(seed: int, count: int, kinds: Sequence[Failure] = FAILURES) -> Iterator[Round]:
    """Every kind once, then again in a new order. After the first pass some overlap, and some outages are long."""
    random, planned = Random(seed), 0
    for number in itertools.count():
        for failure in random.sample(kinds, len(kinds)):
            if planned >= count:
                return
            failures = [failure]
            if number and random.random() < 0.3:
                busy = next((groups for groups in _KINDRED if failure.group in groups), {failure.group})
                failures.append(random.choice([each for each in FAILURES if each.blind and each.group not in busy]))
            # A long outage outlasts every timeout and lease, and is logged as a stall.
            outage = random.uniform(6, 13) if number and random.random() < 0.1 else random.uniform(0.1, 1)
            planned += len(failures)
            yield Round(failures, outage, random.getrandbits(32))


def run(
    folder: Path, seed: int, rounds: Iterable[Round], rate: float = RATE, say: Callable[[str], None] = print
) -> Outcome:
    with open_site(folder) as site:
        trial = _Trial(site, seed)
        with ThreadPoolExecutor(max_workers=32) as threads:
            try:
                tasks = trial.start_load(threads, rate)
                began, before = time.monotonic(), trial.acknowledged
                for each in rounds:
                    say(f"{time.monotonic() - began:6.0f} s  {trial.play(each, threads)}")
                trial.outcome.seconds = time.monotonic() - began
                trial.outcome.acknowledged = trial.acknowledged - before
            finally:
                trial.stopping.set()
            for task in tasks:
                task.result()
        return trial.judge()


class _Trial:
    def __init__(self, site: Site, seed: int) -> None:
        self.site, self.stack, self.seed = site, site.stack, seed
        self.outcome = Outcome()
        self.stopping = threading.Event()
        self.consumer = Consumer(lambda: self.stack.redis_url, CLUSTERS, Random(seed))
        self.senders: list[Sender] = []
        self.probers = [self._sender("probe", cluster, 1) for cluster in CLUSTERS]
        self._probes = itertools.count(1)

    @property
    def acknowledged(self) -> int:
        return sum(sender.acknowledged for sender in self.senders)

    def _sender(self, name: str, cluster: str, first_api: int) -> Sender:
        urls = [relay.url for relay in self.site.to_apis]
        self.senders.append(Sender(name, cluster, urls[first_api:] + urls[:first_api], self.stack.token, self.stopping))
        return self.senders[-1]

    def start_load(self, threads: ThreadPoolExecutor, rate: float) -> list:
        tasks = [threads.submit(self.consumer.follow, self.stopping)]
        for cluster in CLUSTERS:
            self.stack.cluster(cluster, workload.policy())
            for number, answers in enumerate((self.consumer.answers[cluster], deque())):
                sender = self._sender(f"sender-{number}", cluster, number)
                sender.send(workload.inventory())
                load = Random(f"{self.seed} {cluster} {number}"), rate / len(CLUSTERS) / 2, answers
                tasks.append(threads.submit(sender.keep_sending, *load, shadows=cluster == CLUSTERS[-1]))
        self._probe(threads)
        return tasks

    def play(self, round: Round, threads: ThreadPoolExecutor) -> str:
        first, *others = round.failures
        random, name = Random(round.seed), " + ".join(each.name for each in round.failures)
        masked = first.masked and not others
        self.site.wait_for_two_workers()
        is_promotion = first.group in (POSTGRES_PROMOTION, REDIS_PROMOTION)  # the second of two never is
        if is_promotion:
            # Its delay has a limit, and must not include the catching up after the failure before it.
            eventually(lambda: self.stack.sql(_BACKLOG)[0]["entries"] < _CAUGHT_UP, _PATIENCE)
        with ExitStack() as broken:
            struck = [broken.enter_context(each.inject(self.site, random)) for each in round.failures]
            if masked:
                since = struck[0] or time.monotonic()
                delay = self._probe(threads) - since
                time.sleep(max(0, round.outage - delay))
            elif others or first.lasts:
                time.sleep(round.outage)
        if not masked:
            since = time.monotonic()
            delay = self._probe(threads) - since
        self.consumer.glance()
        gc.freeze()  # or collections over the growing evidence would count as the service's delay
        self.outcome.injected.update(each.name for each in round.failures)
        group = first.group if not others else TWO_WITH_PROMOTION if is_promotion else TWO_AT_ONCE
        self.outcome.delays[group].append(delay)
        self.outcome.machine_load.append(os.getloadavg()[0])
        for part in self.stack.parts:
            if not part.alive:
                self.outcome.defects.append(f"{part.name} had stopped by itself, after: {name}")
                part.start()
        [waiting] = self.stack.sql(_BACKLOG)
        return f"{name}: decisions after {delay:.1f} s; {waiting['entries']:,} entries to fold"

    def _probe(self, threads: ThreadPoolExecutor) -> float:
        """Reports a new fault in every cluster. Gives the moment by which all the decisions have been consumed."""
        node = f"probe-{next(self._probes)}"
        report = {"type": "report", "node": node, "code": "probe", "level": "SubHealthFault", "ttl": 5}
        sending = [threads.submit(prober.send, [report]) for prober in self.probers]
        deadline = time.monotonic() + _PATIENCE
        while waiting := [cluster for cluster in CLUSTERS if node not in self.consumer.nodes[cluster]]:
            assert time.monotonic() < deadline, f"no decision in {waiting} after {_PATIENCE} s"
            time.sleep(0.02)
        consumed = time.monotonic()
        for task in sending:
            task.result(_PATIENCE)
        return consumed

    def judge(self) -> Outcome:
        outcome = self.outcome
        self._come_to_rest()
        while self.consumer.read_on():
            pass
        with ThreadPoolExecutor(max_workers=2) as threads:
            for cluster in threads.map(self._export_and_replay, reversed(CLUSTERS)):
                self._judge_cluster(cluster)
        for sender in self.senders:
            outcome.defects += [f"{sender.cluster}: {surprise}" for surprise in sender.surprises]
            outcome.tally += sender.tally
            sender.http.close()
        secrets = [
            self.stack.token,
            *(urlsplit(url).password for url in (self.site.to_postgres.url, self.site.to_redis.url)),
        ]
        for part in (*self.stack.apis, *self.stack.workers):
            if any(secret in part.log() for secret in secrets):
                outcome.defects.append(f"the log of {part.name} holds a secret")
        return outcome

    def _come_to_rest(self) -> None:
        """Timers keep firing, so the workers are stopped at a moment when everything is folded and published."""
        workers = self.stack.workers
        with self.stack.redis_client() as client:
            # The sweep would hide a worker whose Celery never found its way back to Redis.
            eventually(lambda: sum(each["cmd"] == "brpop" for each in client.client_list()) >= len(workers), _PATIENCE)
        for api in self.stack.apis:
            api.stop()
        behind = """SELECT name FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name
                    WHERE f.position < c.position OR published < decided"""

        def at_rest() -> bool:
            for worker in workers:
                worker.thaw()
            assert not self.stack.sql(behind)
            for worker in workers:
                worker.freeze()
            time.sleep(0.5)  # for statements that were on their way
            return not self.stack.sql(behind)

        eventually(at_rest, _PATIENCE)

    def _judge_cluster(self, cluster: str) -> None:
        outcome = self.outcome
        outcome.sample = None
        evidence = outcome.sample = self._gather(cluster)
        outcome.defects += [f"{cluster}: {defect}" for defect in check(evidence)]
        if any(entry["type"] == "clock_jump" for entry in evidence.log):
            outcome.defects.append(f"{cluster}: an outage was taken for a jump of the clock")
        outcome.logged.update(entry["type"] for entry in evidence.log)
        outcome.decided.update(decision["action"] for decision in evidence.stored)

    def _export_and_replay(self, cluster: str) -> str:
        export = self.stack.folder / f"{cluster}.jsonl"
        options = {"env": {"FAULTLEDGER_DATABASE_URL": self.stack.database_url}, "timeout": 1800}
        run_cli("export", export, "--cluster", cluster, **options)
        export.with_suffix(".replayed").write_text(run_cli("replay", export, "--json", timeout=1800).stdout)
        if (verified := run_cli("verify", "--cluster", cluster, check=False, **options)).returncode:
            self.outcome.defects.append(verified.stderr.strip())
        return cluster

    def _gather(self, cluster: str) -> Evidence:
        export = self.stack.folder / f"{cluster}.jsonl"
        replayed = export.with_suffix(".replayed").read_bytes()
        consumed = {stream: self.consumer.consumed(cluster, stream) for stream in STREAMS}
        stored = self.stack.sql("SELECT decision FROM ledger.decisions WHERE cluster = %s ORDER BY seq", (cluster,))
        read = {each["seq"]: each for stream in STREAMS for _, each in consumed[stream]}

        def shared(decision: Json) -> Json:
            """Equal decisions are kept once, or a long run would hold four copies of a million."""
            return read[decision["seq"]] if read.get(decision["seq"]) == decision else decision

        return Evidence(
            batches=[batch for sender in self.senders if sender.cluster == cluster for batch in sender.batches],
            log=[msgspec.json.decode(line) for line in export.read_bytes().splitlines()],
            replayed=[shared(msgspec.json.decode(line)) for line in replayed.splitlines()],
            stored=[shared(msgspec.json.decode(row["decision"])) for row in stored],
            consumed=consumed,
            glances={stream: self.consumer.glances[cluster, stream] for stream in STREAMS},
            final={
                stream: [(id, shared(each)) for id, each in self.consumer.whole(cluster, stream)] for stream in STREAMS
            },
        )

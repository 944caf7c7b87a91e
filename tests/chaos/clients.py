"""The service's users: senders that note what was acknowledged, and a consumer that notes what it read."""

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from random import Random

import httpx
import msgspec
import redis

from tests.chaos import workload
from tests.chaos.checker import Batch, Glance, Message
from tests.chaos.workload import Entry

SOURCE = "synthetic"
STREAMS = ("decisions", "shadow")
_LARGEST_BATCH = 500
_PAUSE = 0.2  # between a sender's requests: more of them would leave a small machine no time to fold
_PATIENCE = 3  # with an API process, before the other is tried


class Sender:
    """One request at a time to one cluster. It moves on to the next API process when one fails."""

    def __init__(self, name: str, cluster: str, urls: Sequence[str], token: str, stopping: threading.Event) -> None:
        self.name, self.cluster = name, cluster
        self.batches: list[Batch] = []
        self.acknowledged = 0  # entries
        self.surprises: list[str] = []
        self.tally: Counter[str] = Counter()
        self._urls = deque(f"{url}/v1/clusters/{cluster}/entries" for url in urls)
        self._stopping = stopping
        self._numbers = itertools.count(1)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.http = httpx.Client(headers=headers, timeout=_PATIENCE, trust_env=False, verify=False)

    def send(self, entries: Sequence[Entry]) -> None:
        """With ids, again and again until it is acknowledged."""
        batch = self._batch(entries, "id")
        while not self._post(batch) and not self._stopping.wait(0.1):
            self.tally["retries"] += 1

    def send_once(self, reports: Sequence[Entry]) -> bool:
        """With no ids, so that nothing in the service could hide a second append."""
        return self._post(self._batch(reports, "message"))

    def keep_sending(self, random: Random, rate: float, answers: deque[Entry], *, shadows: bool) -> None:
        """What an outage has held back is sent after it, so that the rate holds over the whole run."""
        due = time.monotonic()
        while not self._stopping.is_set():
            size = min(random.randint(1, 15) + max(0, int((time.monotonic() - due) * rate)), _LARGEST_BATCH)
            if random.random() < 0.15:
                size *= self.send_once([workload.report(random) for _ in range(size)])
            else:
                entries = [entry for _ in range(size) for entry in workload.any_event(random, shadows=shadows)]
                self.send(entries + [answers.popleft() for _ in range(len(answers))])
            if random.random() < 0.05:
                self._urls.rotate()
            due += size / rate
            self._stopping.wait(max(due - time.monotonic(), _PAUSE))

    def _batch(self, entries: Sequence[Entry], marker: str) -> Batch:
        marked = [{**entry, "source": SOURCE, marker: f"{self.name}-{next(self._numbers)}"} for entry in entries]
        self.batches.append(Batch(self.name, msgspec.json.encode(marked)))
        return self.batches[-1]

    def _post(self, batch: Batch) -> bool:
        try:
            response = self.http.post(self._urls[0], content=batch.body)
        except httpx.TransportError:
            self._urls.rotate()
            return False
        if response.status_code == 503 and "Retry-After" in response.headers:
            self._urls.rotate()
            return False
        if response.status_code != 202 or response.json()["rejected"]:
            self.surprises.append(f"an append got {response.status_code}: {response.text[:300]}")
            return True
        answer = response.json()
        batch.acknowledged = True
        batch.position = None if answer["duplicates"] else answer["position"]
        self.tally["duplicates"] += answer["duplicates"]
        self.acknowledged += answer["accepted"] + answer["duplicates"]
        return True


class Consumer:
    """Follows every stream from its own last id, and answers as agents and schedulers would."""

    def __init__(self, master_url: Callable[[], str], clusters: Sequence[str], random: Random) -> None:
        self._master_url = master_url
        self._connect = cache(partial(redis.Redis.from_url, decode_responses=True, socket_timeout=2))
        self._streams = {f"faultledger:{name}:{stream}": (name, stream) for name in clusters for stream in STREAMS}
        self._random = random
        self._read: dict[tuple[str, str], list[tuple[str, str]]] = {stream: [] for stream in self._streams.values()}
        self.glances: dict[tuple[str, str], list[Glance]] = {stream: [] for stream in self._streams.values()}
        self.answers: dict[str, deque[Entry]] = {name: deque() for name in clusters}
        self.nodes: dict[str, set[str | None]] = {name: set() for name in clusters}

    @property
    def _client(self) -> redis.Redis:
        return self._connect(self._master_url())

    def follow(self, stopping: threading.Event) -> None:
        while not stopping.wait(0.03):
            try:
                with suppress(redis.ConnectionError, redis.TimeoutError):
                    self.read_on(block=300)
            except redis.ResponseError as error:
                if not str(error).startswith("UNBLOCKED"):  # by a server that has just become a replica
                    raise

    def read_on(self, block: int | None = None) -> bool:
        after = {key: self._read[each][-1][0] if self._read[each] else "0-0" for key, each in self._streams.items()}
        found = self._client.xread(after, count=2000, block=block)
        for key, messages in found:
            cluster, stream = self._streams[key]
            for message_id, fields in messages:
                decision = msgspec.json.decode(fields["data"])
                self._read[cluster, stream].append((message_id, fields["data"]))
                self.nodes[cluster].add(decision.get("node"))
                if stream == "decisions":
                    self.answers[cluster].extend(workload.answers(self._random, decision))
        return bool(found)

    def consumed(self, cluster: str, stream: str) -> list[Message]:
        return [(message_id, msgspec.json.decode(data)) for message_id, data in self._read[cluster, stream]]

    def glance(self) -> None:
        """A refill lies behind the reader's last id, and the next flush would hide any hole in it."""
        for key, stream in self._streams.items():
            with suppress(redis.ConnectionError, redis.TimeoutError):
                length, last = self._client.pipeline().xlen(key).xrevrange(key, count=1).execute()
                if last:
                    self.glances[stream].append(Glance(int(last[0][0].partition("-")[0]), length))

    def whole(self, cluster: str, stream: str) -> list[Message]:
        key, after, found = f"faultledger:{cluster}:{stream}", "-", []
        while page := self._client.xrange(key, after, count=5000):
            found += [(message_id, msgspec.json.decode(fields["data"])) for message_id, fields in page]
            after = f"({page[-1][0]}"
        return found

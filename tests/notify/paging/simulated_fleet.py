"""A synthetic fleet in one thread: light agents, a scheduler and its `apply`, which use the service's REST API.

An agent does what `node.executor` does. It claims a reboot, finds that the claim stands, and reports each boot. So
that a test takes seconds, an agent that is given an order looks at once, and not at its next heartbeat.
"""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from typing import Any, Self
from urllib.parse import urlsplit

from tests.support import Cluster

DRIVER_ERROR = "CUDA driver version is insufficient"
_BOOT_SECONDS = (2, 4)
_CHECK_SECONDS = 0.05
_CONNECTIONS = 32


class Api:
    """Plain keep-alive HTTP, since a client library would cost more CPU than the service does."""

    def __init__(self, cluster: Cluster, role: str) -> None:
        self._address, self._path = urlsplit(cluster.service.api_url), cluster.path
        self._token = cluster.service.new_token(role, cluster.name)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._places = asyncio.Semaphore(_CONNECTIONS)

    async def call(self, method: str, path: str, body: object = None) -> Any:
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {self._path}{path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {self._token}\r\n"
        request = f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        while True:
            status, answer = await self._exchange(request)
            if status not in (429, 503):
                assert status < 300 and not answer.get("rejected"), answer
                return answer
            await asyncio.sleep(0.2)

    async def _exchange(self, request: bytes) -> tuple[int, Any]:
        async with self._places:
            address = self._address.hostname, self._address.port
            reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(*address)
            try:
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            except BaseException as error:
                writer.close()
                if isinstance(error, ConnectionError | asyncio.IncompleteReadError):
                    return 503, None  # the server closed a connection that was idle
                raise
            self._idle.append((reader, writer))
            return int(head.split()[1]), json.loads(body)

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()


class Node:
    def __init__(self, fleet: "Fleet", name: str) -> None:
        self.fleet, self.name = fleet, name
        self.is_up = self.has_bad_driver = False
        self.is_drained = False  # by `apply`
        self.scheduler: dict[str, bool] = {}
        self.has_passed = False  # since it last booted
        self.has_order = asyncio.Event()
        self._boots, self._answered = 0, 0
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, booted_at: datetime | None = None) -> None:
        self._tasks = [self.fleet.spawn(self._beat()), self.fleet.spawn(self._execute(booted_at))]

    def power_off(self) -> None:
        self.is_up = self.has_passed = False
        for task in self._tasks:
            task.cancel()

    async def boot(self) -> None:
        await asyncio.sleep(self.fleet.random.uniform(*_BOOT_SECONDS))
        self._boots += 1
        self.start(datetime.now(UTC))

    async def _report_boot(self, at: datetime) -> None:
        await self._send(type="repair", ok=True, time=at.isoformat(), message=f"the node booted as {self._boots}")
        if self.scheduler.get("rebooting"):
            await self.fleet.schedule([self])

    async def _beat(self) -> None:
        spread = self.fleet.random.random()
        while True:
            orders = await self.fleet.heartbeats.call("POST", f"/nodes/{self.name}/heartbeat")
            if orders["repairs"] or orders["check"]:
                self.has_order.set()
            await asyncio.sleep(orders["interval"] * spread)
            spread = 1

    async def _execute(self, booted_at: datetime | None) -> None:
        if booted_at:
            await self._report_boot(booted_at)
        self.is_up, name = True, f"agent:{self._boots}"
        while await self.has_order.wait():
            self.has_order.clear()
            orders = await self.fleet.agents.call("GET", f"/nodes/{self.name}/orders")
            reboot = next((each for each in orders["repairs"] if not each["waits_for_jobs"]), None)
            if reboot and reboot["claimed_by"] is None:
                await self._send(type="claim", decision=reboot["decision"], by=name)
                self.has_order.set()
            elif reboot and reboot["claimed_by"] == name:
                self.fleet.reboots += 1
                self.fleet.spawn(self.boot())
                self.power_off()
            elif orders["check"] and orders["check"]["decision"] != self._answered:
                self._answered = orders["check"]["decision"]
                await asyncio.sleep(_CHECK_SECONDS)
                self.has_passed = ok = not self.has_bad_driver
                await self._send(type="check", decision=self._answered, ok=ok, message=None if ok else DRIVER_ERROR)

    async def _send(self, **entry: object) -> None:
        await self.fleet.agents.call("POST", "/entries?wait=30", [{"node": self.name, **entry}])


class Fleet:
    """Racks have four nodes, and leaves 32. `reboots` counts those that the service ordered."""

    def __init__(self, cluster: Cluster, size: int, *, has_domains: bool = True) -> None:
        self.agents, self._apply = Api(cluster, "reporter"), Api(cluster, "scheduler")
        self.heartbeats = Api(cluster, "reporter")  # so that they do not queue behind appends
        self.nodes = {name: Node(self, name) for name in (f"gpu-{number:04}" for number in range(size))}
        self.random, self.reboots = Random(22), 0
        self.errors: list[BaseException] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        cluster.post(
            *(
                {"type": "node", "node": name, "checks": True}
                | ({"rack": f"r{number // 4}", "domains": {"leaf": f"leaf{number // 32}"}} if has_domains else {})
                for number, name in enumerate(self.nodes)
            )
        )

    def __enter__(self) -> Self:
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self.errors:
            raise self.errors[0]

    def cut_power(self) -> None:
        self._on_each(Node.power_off)

    def power_on(self) -> None:
        self._on_each(lambda node: self.spawn(node.boot()))

    def tell_scheduler(self, **state: bool) -> None:
        self._run(self.schedule(list(self.nodes.values()), **state))

    def break_driver(self, share: float) -> None:
        for node in self.random.sample(list(self.nodes.values()), round(share * len(self.nodes))):
            node.has_bad_driver = True

    def fix_driver(self) -> None:
        for node in self.nodes.values():
            node.has_bad_driver = False

    def is_up(self) -> bool:
        return all(node.is_up for node in self.nodes.values())

    def unfit(self) -> list[str]:
        """The nodes that take no jobs, or have not passed since they booted."""
        return [n.name for n in self.nodes.values() if n.is_drained or n.scheduler or not n.has_passed]

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.errors.append(error)

        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(done)
        return task

    async def schedule(self, nodes: list[Node], **state: bool) -> None:
        for node in nodes:
            node.scheduler = state
        await self._apply.call(
            "POST", "/entries?wait=30", [{"type": "scheduler", "node": n.name, **state} for n in nodes]
        )

    async def _follow(self) -> None:
        """As `apply`. A node that the scheduler has down for its boot is resumed once it has passed."""
        after = 0
        while True:
            await self._apply.call("POST", "/components/apply/heartbeat")
            page = await self._apply.call("GET", f"/decisions?after={after}&wait=1")
            after, applied = page["next"], []
            for decision in page["items"]:
                if (node := self.nodes.get(decision.get("node"))) is None:
                    continue
                if decision["action"] in ("release", "degrade", "cordon", "isolate"):
                    node.is_drained = decision["node_action"] in ("cordon", "isolate")
                    applied.append({"type": "applied", "node": node.name, "decision": decision["seq"], "ok": True})
                elif decision["action"] in ("repair", "verify"):
                    node.has_order.set()
            if applied:
                await self._apply.call("POST", "/entries", applied)
            if back := [
                n for n in self.nodes.values() if n.scheduler.get("down") and n.has_passed and not n.is_drained
            ]:
                await self.schedule(back)

    async def _start(self) -> None:
        self.spawn(self._follow())
        for node in self.nodes.values():
            node.start()

    async def _stop(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.wait(self._tasks)
        for api in (self.agents, self.heartbeats, self._apply):
            api.close()

    def _on_each(self, action: Callable[[Node], object]) -> None:
        async def act() -> None:
            for node in self.nodes.values():
                action(node)

        self._run(act())

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

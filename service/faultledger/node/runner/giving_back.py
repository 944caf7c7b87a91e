"""The leader gives back each node that is of no more use to the job, so that its repair need not wait for the end."""

import asyncio
import logging
from functools import partial

from faultledger.errors import UserError
from faultledger.node.runner.background import in_thread
from faultledger.node.runner.link import Hub
from faultledger.node.runner.site import JobSite

log = logging.getLogger(__name__)


class GivingBack:
    def __init__(self, hub: Hub, site: JobSite) -> None:
        self.given: set[str] = set()
        self._hub, self._site = hub, site
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()  # each change rewrites the job's whole node list

    def start(self, node: str, *, is_faulty: bool) -> None:
        if self._site.replaces_runners:
            self.given.add(node)  # the service has the scheduler delete it
        elif node not in self._tasks:
            self._tasks[node] = asyncio.create_task(self._give_back(node, is_faulty))

    async def _give_back(self, node: str, is_faulty: bool) -> None:
        try:
            if why := await in_thread(partial(self._site.why_it_keeps, node)):
                raise UserError(why)
        except UserError as error:
            log.warning("cannot give %s back: %s", node, error)
            if not is_faulty:  # a faulty one stays on standby, since a reboot there would end the job
                self.given.add(node)
            return
        if node in self._hub.peers:
            self._hub.dismiss(node)
            while is_faulty and self._hub.is_in_touch(node):  # it exits once its processes are gone
                await asyncio.sleep(0.05)
        try:
            await asyncio.sleep(self._site.exit_seconds)
            async with self._one_at_a_time:
                await in_thread(partial(self._site.give_back, node))
            log.info("gave %s back", node)
        except UserError as error:
            log.warning("cannot give %s back, though nothing of the job runs there: %s", node, error)
        self.given.add(node)

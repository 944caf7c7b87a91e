"""One node's runner.

A job runs in *rounds*: one placement, and one start of the command on each of its nodes. Every runner follows the
placement in the service, and acts on what is true now, never on an event, so an outage leaves nothing to catch up on.

1. The runner that made a placement is its *leader*. The others report to it (`link`), and it alone can tell the culprit
   from the ranks that lost their peer (`leader`). It reports one fault. If the leader is lost, the others report that.
2. The service decides. On `reschedule` every runner kills its processes.
3. The runner of the new rank 0 makes the next placement. If it does not, the others do, each in its turn. The service
   takes the first placement of a round, and the first fault, so no two runners need agree on anything.

A command is killed only when the service has said so, or when the job is over.
"""

import asyncio
import hashlib
import logging
from contextlib import suppress

from msgspec.structs import replace

from faultledger.model.entries import Rendezvous
from faultledger.model.view_types import PlacementView
from faultledger.node.runner import blame, keeper, placement, verdict
from faultledger.node.runner.blame import RoundFault
from faultledger.node.runner.clock import Clock
from faultledger.node.runner.ending import DEATH_WITHIN, ENDING_SIGNALS, End, Ending
from faultledger.node.runner.giving_back import GivingBack
from faultledger.node.runner.history import History
from faultledger.node.runner.leader import Leader
from faultledger.node.runner.ledger import Ledger, Offer
from faultledger.node.runner.link import Hub, Instruction, LeaderLine, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.site import Place
from faultledger.node.runner.verdict import Judge
from faultledger.node.runner.watch.job_watch import JobWatch
from faultledger.node.runner.watch.node_watch import NodeWatch
from faultledger.node.runner.workload import Workload

NO_SPARE = 75  # EX_TEMPFAIL: try again on other nodes
_TICK = 0.1
_FIRST_LOOK = 3.0
_LEADER_WITHIN = 10.0  # at the start; then the command starts without one
_LEADER_REPORTS_WITHIN = 30.0

log = logging.getLogger(__name__)


def link_secret(token: str, job: str, attempt: int | None) -> bytes:
    return hashlib.sha256(f"{token} {job.lower()} {attempt}".encode()).digest()


class Runner:
    def __init__(self, options: Options, place: Place) -> None:
        self._options, self._site, self._node = options, place.site, options.node
        self._secret = link_secret(place.secret, options.job, options.attempt)
        self._address = (
            options.address or placement.address_towards(place.client.url) or self._site.address_of(self._node)
        )
        self._clock, self._woken, self._loop = Clock(), asyncio.Event(), asyncio.get_running_loop()
        self._ledger = Ledger(place.client, options.job, place.view, self._woken.set)
        self._watch, self._history = NodeWatch(options, self._clock, self._woken.set), History()
        self._work = Workload(options, self._clock, self._wake_from_thread, self._watch.env)
        self._ending = Ending(options, self._site, self._clock, self._ledger, self._work, self._watch)
        self._view = PlacementView()  # the service's, or until it has one, what this runner assumes
        self._is_registered = self._link_works = self._is_dropped = False
        self._has_joined = self._site.replaces_runners  # then the service has said which pods are this run's
        self._hub: Hub | None = None
        self._line: LeaderLine | None = None
        self._leader: Leader | None = None
        self._giving_back: GivingBack | None = None
        self._proposal: Offer | None = None
        self._lost: list[str] = []  # the nodes that this runner's last placement left out
        self._newcomers: set[str] = set()  # the pods that have had no rank before this round
        self._command_code: int | None = None
        self._since: dict[object, float] = {}  # when each thing was first seen in this round

    async def run(self) -> int:
        keeper.adopt_orphans()
        for number in keeper.PASSED_SIGNALS:
            self._loop.add_signal_handler(number, self._on_signal, number)
        if self._ledger.view is None:
            await self._ledger.first_look(_FIRST_LOOK)
        await self._open()
        tasks = [asyncio.create_task(each) for each in (self._ledger.follow(), self._ledger.deliver())]
        while (end := self._step()) is None:
            for task in tasks:
                if task.done():
                    task.result()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _TICK)
            self._woken.clear()
        await self._ending.close(end, self._hub, self._view, self._history)
        return end.code

    async def _open(self) -> None:
        """The first node registers the job, unless it is going on already and has a leader that answers."""
        options, known = self._options, self._ledger.view
        held = self._held(known)
        first = placement.first_rendezvous(options, self._site.address_of(options.nodes[0]), self._address)
        self._view = PlacementView(nodes=options.nodes, standby=options.spares, rendezvous=first)
        if self._node != options.nodes[0] or (held and await self._answers(held)):
            return
        number = held.round + 1 if held else 0
        rendezvous = self._lead(number, options.nodes[0])
        # The other runners may have to start round 0 with no answer from the service.
        self._view.rendezvous = rendezvous if number else replace(rendezvous, master_port=first.master_port)

    def _held(self, known: PlacementView | None) -> Rendezvous | None:
        """What the service has for this attempt."""
        return known.rendezvous if known and self._options.attempt in (None, known.attempt) else None

    async def _answers(self, held: Rendezvous) -> bool:
        self._connect(held)
        await self._clock.until(lambda: bool(self._line and self._line.instruction), 1)
        return bool(self._line and self._line.instruction)

    def _step(self) -> End | None:
        if self._ending.signal:
            return self._leave()
        known = self._ledger.view
        if known and known.exit_code is not None:
            return End(known.exit_code)
        if known and (known.attempt or 0) > (self._options.attempt or 0) and self._options.attempt is not None:
            log.warning("attempt %s of the job has begun, so this one ends", known.attempt)
            return End(1)
        self._follow(known)
        view, rendezvous = self._view, self._view.rendezvous
        assert rendezvous is not None
        self._take_role(rendezvous)
        instruction = self._line.instruction if self._line else None
        self._link_works |= bool(instruction or (self._hub and self._hub.peers)) or self._is_leader_gone(view)
        if instruction and instruction.exit_code is not None:
            return End(instruction.exit_code)
        self._has_joined |= bool(self._leader or (instruction and instruction.round == rendezvous.round))
        if not self._has_joined and self._clock() < _LEADER_WITHIN:
            return None  # the placement may be that of an earlier run
        if self._node not in view.nodes and self._node not in view.standby and not self._site.replaces_runners:
            return self._end_as_outsider(view)
        self._ledger.offer(None)
        if self._leader:
            instruction = self._leader.judge.instruction()
        elif instruction is None or instruction.round != rendezvous.round:
            instruction = Instruction(round=rendezvous.round)
        self._history.note(instruction, view.restart, self._clock())
        if end := self._keep_command(view, rendezvous, instruction.is_training):
            return end
        status = self._work.status(instruction.probe, self._watch.counts_output)
        self._watch.complete(status, instruction)
        if status.state == "crashed" and self._command_code is None:
            self._command_code = status.exit_code
        if self._line:
            self._line.say(status)
        if self._hub:
            self._hub.say(instruction)
        if view.failed or view.restart:
            return self._recover(view, rendezvous)
        return self._as_leader(view, status) if self._leader else self._as_follower(view, rendezvous, status)

    def _follow(self, known: PlacementView | None) -> None:
        assert self._view.rendezvous is not None
        held = self._held(known)
        if known and (starting := self._site.follow(known)) and not self._is_registered:
            self._view.nodes = starting
        if known and held and held.round >= self._view.rendezvous.round:
            if held.round != self._view.rendezvous.round:
                self._since, self._leader, self._proposal, self._command_code = {}, None, None, None
                self._newcomers = set(known.nodes).difference(self._view.nodes) if known.pods else set()
            self._view, self._is_registered, self._is_dropped = known, True, False
        elif known and not held and not self._is_dropped and self._is_registered:
            self._is_dropped = True  # by its leader, an epilog or an operator

    def _is_leader_gone(self, view: PlacementView) -> bool:
        """A pod that has never reached the leader would otherwise take that for a firewall."""
        if self._leader or not (view.pods and view.rendezvous) or self._link_works:
            return False
        return view.rendezvous.leader == self._node or all(pod.name != view.rendezvous.leader for pod in view.pods)

    def _end_as_outsider(self, view: PlacementView) -> End:
        if others := set(view.nodes).difference(self._options.nodes, self._options.spares):
            log.error(
                "the job runs on %s, which is not among this runner's nodes: check --job and --nodes", min(others)
            )
            return End(1)
        log.info("%s is no longer part of the job", self._node)
        return End(0)

    def _take_role(self, rendezvous: Rendezvous) -> None:
        hub = self._hub
        if hub and (rendezvous.leader, rendezvous.leader_port) == (self._node, hub.port):
            if self._line:
                self._line.close()
            self._line = None
            self._leader = self._leader or self._new_leader(hub, rendezvous.round)
            return
        if hub and not self._proposal:
            hub.close()
            self._hub = self._leader = self._giving_back = None
        self._connect(rendezvous)

    def _new_leader(self, hub: Hub, number: int) -> Leader:
        now, swaps = self._clock(), self._history.swaps
        watch = JobWatch(now, self._options.replace_slow, swaps.values(), swaps.get(number - 1))
        judge = Judge(self._options, number, now, self._link_works, watch)
        judge.newcomers = self._newcomers
        return Leader(self._options, judge, hub, self._ledger, now)

    def _connect(self, rendezvous: Rendezvous) -> None:
        to = rendezvous.leader_addr, rendezvous.leader_port
        if self._line and self._line.to != to:
            self._line.close()
            self._line = None
        self._line = self._line or LeaderLine(to, self._node, self._secret, self._clock, self._woken.set)

    def _lead(self, round_number: int, master: str) -> Rendezvous:
        master_port, leader_port = placement.agreed_ports(self._options, round_number)
        if self._hub is None:
            self._hub = Hub(placement.listen(self._address, leader_port), self._secret, self._clock, self._woken.set)
            self._giving_back = GivingBack(self._hub, self._site)
        return Rendezvous(
            round=round_number,
            leader=self._node,
            leader_addr=self._address,
            leader_port=self._hub.port,
            master_addr=self._site.address_of(master),
            master_port=placement.free_port(self._address, master_port),
        )

    def _keep_command(self, view: PlacementView, rendezvous: Rendezvous, is_training: bool) -> End | None:
        work, watch = self._work, self._watch
        must_stop = view.failed or view.restart or self._node not in view.nodes
        if (must_stop or watch.round != rendezvous.round) and not watch.take_last_look():
            return None
        if must_stop:
            work.stop()
        else:
            watch.follow_round(rendezvous.round)
            work.run(rendezvous, view.nodes)
        if not (view.failed or view.restart or self._node in view.faulty_standby):
            work.warm_up(is_training)
        if work.stopped_at is not None and self._clock() - work.stopped_at > DEATH_WITHIN:
            log.error("a process on %s cannot be killed, so this node leaves the job", self._node)
            return End(1)
        return None

    def _recover(self, view: PlacementView, rendezvous: Rendezvous) -> End | None:
        """The service has decided."""
        if self._leader and self._once(("losses", view.recoveries)):
            losses = self._leader.judge.losses(self._clock())
            self._ledger.tell({"type": "agent", "message": "progress", "recovery": view.recoveries, **losses})
        restart = view.restart
        unplaced = ", ".join(node for node, spare in restart.replace.items() if spare is None) if restart else ""
        if restart and unplaced and self._site.replaces_runners and not self._is_dropped:
            if view.standby and not any(restart.replace.values()):
                if self._once(("may still train", view.recoveries)):
                    log.warning("%s. The job waits until a pod that had its ranks has stopped", restart.reason)
            elif self._once(("no spare", view.recoveries)):
                log.warning("%s. No spare is left for %s, so the job waits for a new pod", restart.reason, unplaced)
            self._since.pop(("decided", view.recoveries), None)
            return None
        waited = self._waited(("decided", view.recoveries))
        if restart is None or unplaced:
            if not self._leader and (self._has_leader() or waited < self._turn(view.nodes)) and not self._is_dropped:
                return None
            if restart is None:
                log.error("the job has used up its restarts, and ends")
                return End(self._command_code or 1, of_job=not self._is_dropped)
            log.error("%s. No spare is left for %s, so the job ends", restart.reason, unplaced)
            return End(NO_SPARE, of_job=not self._is_dropped, requeue=not self._is_dropped)
        pause = self._history.pause(rendezvous.round)
        if pause and self._leader and self._once("pause"):
            log.warning("the job has made no progress since its last restart, so the next waits %.0f s", pause)
        waited -= pause
        if self._is_dropped or waited > self._options.wait_for_service:
            log.error("the service took no new placement, so the job ends")
            return End(NO_SPARE, of_job=bool(self._leader))
        nodes, standby = placement.after_restart(view)
        if self._proposal and self._proposal.entry["nodes"] != nodes:
            self._proposal = None  # a pod has come or gone since
        if (
            not self._proposal
            and waited >= 0
            and self._node not in restart.lost
            and (nodes[0] == self._node or waited > self._turn(nodes))
        ):
            moves = "".join(f", with {spare} in the place of {node}" for node, spare in restart.replace.items())
            log.warning("recovery %d: %s. The job starts again%s", restart.recovery, restart.reason, moves)
            following = PlacementView(
                nodes=nodes, standby=standby, rendezvous=self._lead(rendezvous.round + 1, nodes[0])
            )
            entry = placement.entry_for(self._options, following, restart.recovery)
            self._proposal, self._lost = Offer(("place", rendezvous.round, *nodes), entry), restart.lost
        self._ledger.offer(self._proposal)
        return None

    def _as_leader(self, view: PlacementView, status: Status) -> End | None:
        leader, now = self._leader, self._clock()
        assert leader and self._giving_back
        fault, code = leader.outcome(view, status, now)
        if fault is None and code is not None:
            return End(code, of_job=True)
        if failure := leader.judge.watch.failure:
            self._watch.fail(failure)
        leader.pass_on_notices(to_service=self._is_registered and not self._is_dropped)
        if not self._is_registered:
            self._ledger.offer(Offer(("register", *view.nodes), placement.entry_for(self._options, view)))
        elif not (fault or self._is_dropped):
            leader.tend_standby(view, self._giving_back, self._lost, now)
        return self._report(view, fault, code, of_job=True) if fault else None

    def _as_follower(self, view: PlacementView, rendezvous: Rendezvous, status: Status) -> End | None:
        code = status.exit_code if status.state == "crashed" else None
        if self._has_leader():
            self._since.pop("alone", None)
            if code and not view.shadow and self._waited("crashed") > _LEADER_REPORTS_WITHIN + self._turn(view.nodes):
                self._offer_fault(view, blame.crash(view, self._node, status))  # the leader may have no service
            return None
        alone = self._waited("alone")
        is_unknown = not self._is_registered and self._ledger.view is not None and alone > verdict.JOIN_WITHIN
        if status.state != "running" and (self._is_dropped or is_unknown or (view.shadow and self._link_works)):
            return End(status.exit_code if self._node in view.nodes else int(is_unknown or bool(view.pods)))
        if self._link_works:
            if alone < self._turn(view.nodes) / 2:
                return None
            if rendezvous.leader not in view.nodes and self._is_registered:
                return self._report(view, RoundFault(f"no answer from the leader, {rendezvous.leader}"), code)
            ended = 0 if status.state == "done" else code
            return self._report(view, blame.lost([rendezvous.leader]), ended)
        if self._clock() < _LEADER_WITHIN:
            return None
        # The leader has never answered, which is likelier a firewall than a lost node.
        if self._once("no leader"):
            log.warning("cannot reach the leader at %s:%d", rendezvous.leader_addr, rendezvous.leader_port)
        if status.state == "done":
            return End(0)
        is_victim = status.failure is not None and status.failure.lost_a_peer
        if code and self._waited("crashed") >= is_victim * verdict.CULPRIT_WITHIN:
            return self._report(view, blame.crash(view, self._node, status), code)
        return None

    def _report(self, view: PlacementView, fault: RoundFault, code: int | None, *, of_job: bool = False) -> End | None:
        """`code` is that of a command that has ended. One that runs is left to run, whatever the service does."""
        if self._once(("said", fault.ranks, fault.lost)):
            log.warning("%s", f"{fault.error} on {', '.join(fault.lost[:8])}" if fault.lost else fault.error)
        self._command_code = fault.command_code or self._command_code
        if self._is_dropped or view.shadow:
            return None if code is None else End(code, of_job)
        self._offer_fault(view, fault)
        if code is not None and self._waited("undecided") > self._options.wait_for_service:
            log.error("the service has ordered no restart, so the job ends")
            return End(code, of_job)
        return None

    def _offer_fault(self, view: PlacementView, fault: RoundFault) -> None:
        if self._is_registered and not self._is_dropped:
            self._ledger.offer(Offer(("fault", view.recoveries), fault.entry(view.recoveries + 1)))

    def _has_leader(self) -> bool:
        line, now = self._line, self._clock()
        if line is None or (line.instruction is None and not self._link_works):
            return False
        return not line.leader.is_lost(now, self._options.lost_after)

    def _turn(self, nodes: list[str]) -> float:
        """Seconds that this runner lets others go first, so that thousands do not say the same at once."""
        return 3 + 0.5 * min(nodes.index(self._node) if self._node in nodes else len(nodes), 20)

    def _waited(self, what: object) -> float:
        now = self._clock()
        return now - self._since.setdefault(what, now)

    def _once(self, what: object) -> bool:
        is_new = what not in self._since
        self._waited(what)
        return is_new

    def _on_signal(self, number: int) -> None:
        if self._work.launch:
            self._work.launch.signal(number)
        if number in ENDING_SIGNALS:
            self._ending.signal = number
            self._woken.set()

    def _leave(self) -> End | None:
        self._ledger.offer(None)
        if self._line:
            self._line.say(Status(state="leaving"))
        if self._hub and self._view.rendezvous:
            self._hub.say(Instruction(round=self._view.rendezvous.round))
        return self._ending.after_signal(self._hub, is_leader=bool(self._leader), is_left_behind=self._is_left_behind())

    def _is_left_behind(self) -> bool:
        """The others have started again or ended, so a command that has outlasted its signal is of no more use."""
        held, own, instruction = (
            self._held(self._ledger.view),
            self._view.rendezvous,
            self._line and self._line.instruction,
        )
        return bool(held and own and held.round > own.round) or bool(instruction and instruction.exit_code is not None)

    def _wake_from_thread(self) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._woken.set)

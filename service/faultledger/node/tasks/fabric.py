"""The task `fabric`: the rate between two nodes, or without a partner that between one node's GPUs.

The service judges a pair by `ok` alone, so a slow link has to fail a floor here. All rates are in Gb/s.
"""

import shlex
import shutil
import time
from contextlib import closing
from typing import Any

from msgspec import Struct

from faultledger.node.checks.check import Finding, Healthy, Scan, Unsure
from faultledger.node.checks.ports import Port, find_ports
from faultledger.node.checks.rdma import port_rate
from faultledger.node.machine.host import Host
from faultledger.node.machine.inventory import gpus_on_bus
from faultledger.node.machine.programs import Finished, outcome
from faultledger.node.repairs.verdict import CheckOutcome
from faultledger.node.settings import AgentSettings
from faultledger.node.state import CheckMemory
from faultledger.node.tasks import tools
from faultledger.node.tasks.folder import TaskAnswer, TaskAssignment
from faultledger.node.tasks.meeting import Meeting, NoPartner, meet

# Shares of a port's rate. A link at half its width must fail, and a collective has more overhead than a write.
_WRITE_SHARE, _COLLECTIVE_SHARE = 0.7, 0.55
_TRIES = 3
_PERFTEST, _NCCL_TESTS = "ib_write_bw", "all_reduce_perf"
_PERFTEST_FLAGS = ("-s", "8388608", "-D", "5", "-F", "--report_gbits")
_NCCL_FLAGS = ("-b", "256M", "-e", "1G", "-f", "2", "-c", "1")
_PERFTEST_SECONDS, _NCCL_SECONDS, _PYTORCH_SECONDS = 40, 300, 900
_CONNECT_SECONDS = 20
_NO_SERVER = "Couldn't connect to"
_FIND_PYTORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"


class Equipment(Struct):
    """What one side has. The partner's only decides which tool runs, and is never part of a command."""

    ports: list[tuple[str, float]]  # each one's name and rate
    has_perftest: bool
    has_pytorch: bool
    launches_nccl_tests: bool


def run(host: Host, assignment: TaskAssignment) -> TaskAnswer:
    if assignment.partner is None:
        return _within_node(host)
    try:
        with closing(meet(assignment)) as meeting:
            return _PairTest(host, assignment.settings, meeting).run()
    except NoPartner as error:
        return TaskAnswer(None, str(error))


def _within_node(host: Host) -> TaskAnswer:
    if (gpus := len(gpus_on_bus(host))) < 2 or not shutil.which(_NCCL_TESTS):
        return TaskAnswer(None, f"without `pairs`, it needs two GPUs and {_NCCL_TESTS} of nccl-tests")
    return _nccl_tests(host, [_NCCL_TESTS, "-g", str(gpus)], None)


def _nccl_tests(host: Host, words: list[str], floor: float | None) -> TaskAnswer:
    best = 0.0
    for _ in range(_TRIES):
        finding, rate = tools.read_nccl_tests(host.programs.attempt("nccl", [*words, *_NCCL_FLAGS], _NCCL_SECONDS))
        if not isinstance(finding, Healthy):
            return tools.answer_of([CheckOutcome("nccl-tests", [finding])], {})
        best = max(best, rate or 0)
    return tools.answer_of([CheckOutcome("nccl-tests", [_judge("all-reduce", best, floor)])], {"nccl_gbps": best})


def _judge(what: str, rate: float, floor: float | None) -> Finding:
    code, measured = tools.code("fabric"), f"{what} at {rate:.4g} Gb/s"
    if not floor:
        return code.healthy(detail=f"{measured}; no floor is known, so a slow link would pass")
    if rate < floor:
        return code.faulty(f"{measured}, under the floor of {floor:.4g}")
    return code.healthy(detail=f"{measured}, floor {floor:.4g}")


def _ports_in_use(host: Host, settings: AgentSettings) -> list[Port]:
    """Those that the settings name. Otherwise a node with InfiniBand has its Ethernet ports for other uses."""
    ports = [port for port in find_ports(Scan(host, settings, {}, 0, CheckMemory(), 0)) if port.active]
    if settings.ports:
        ports = [port for port in ports if any(map(port.is_named, settings.ports))]
    else:
        ports = [port for port in ports if not port.roce] or ports
    return sorted(ports, key=lambda port: port.key)


class _PairTest:
    """Both sides take the same steps, since each step follows from what they have exchanged."""

    def __init__(self, host: Host, settings: AgentSettings, meeting: Meeting) -> None:
        self._host, self._settings, self._meeting = host, settings, meeting
        self._ports = _ports_in_use(host, settings)
        self._sides = meeting.exchange(self._equipment(), Equipment)

    def run(self) -> TaskAnswer:
        first, second = self._sides
        if first.launches_nccl_tests:
            return self._nccl_tests()
        if first.has_perftest and second.has_perftest:
            return self._perftest()
        if first.has_pytorch and second.has_pytorch:
            return self._pytorch()
        needs = f"{_PERFTEST} and an active RDMA port, or PyTorch in `python`, or the setting `nccl_tests`"
        return TaskAnswer(None, f"nothing was tested: both nodes need {needs}")

    def _equipment(self) -> Equipment:
        host, settings = self._host, self._settings
        layers = {host.read(port.path / "link_layer") for port in self._ports}  # EFA has neither of these
        return Equipment(
            ports=[(port.name, settings.port_rate or port_rate(host, port) or 0) for port in self._ports],
            has_perftest=bool(layers and layers <= {"InfiniBand", "Ethernet"} and shutil.which(_PERFTEST)),
            has_pytorch=host.programs.attempt("pytorch", [settings.python, "-c", _FIND_PYTORCH], 60).status == 0,
            launches_nccl_tests=bool(settings.nccl_tests),
        )

    def _collective_floor(self) -> float | None:
        slowest = min((rate for side in self._sides for _, rate in side.ports), default=0)
        return self._settings.fabric_floor or slowest * _COLLECTIVE_SHARE

    def _nccl_tests(self) -> TaskAnswer:
        """The first node launches both sides, as MPI does, and the second takes its answer."""
        answer = TaskAnswer(None, "")
        if self._meeting.rank == 0:
            first, second = self._meeting.addresses
            words = shlex.split(self._settings.nccl_tests or "")
            words = [word.replace("{first}", first).replace("{second}", second) for word in words]
            answer = _nccl_tests(self._host, words, self._collective_floor())
        return self._meeting.exchange(answer, TaskAnswer)[0]

    def _perftest(self) -> TaskAnswer:
        """Port by port, each with the partner's in the same place, since rails need not reach each other."""
        first, second = ([name for name, _ in side.ports] for side in self._sides)
        rails = [(place, place) for place in range(len(first))]
        if len(first) != len(second):
            rails = [(place, second.index(name)) for place, name in enumerate(first) if name in second]
        findings: list[Finding] = []
        figures: dict[str, float] = {}
        for rail in rails:
            port = self._ports[rail[self._meeting.rank]]
            rates = (side.ports[place][1] for side, place in zip(self._sides, rail, strict=True))
            finding, rate = self._test_port(port, self._settings.fabric_floor or min(rates) * _WRITE_SHARE)
            findings.append(finding)
            figures |= {f"{port.name}_gbps": rate} if rate else {}
        if len(first) != len(second):
            alone = ", ".join(sorted({*first} ^ {*second}))
            findings.append(Unsure(f"only one of the nodes has {alone} up", needed=False))
        return tools.answer_of([CheckOutcome("perftest", findings)], figures)

    def _test_port(self, port: Port, floor: float) -> tools.Measurement:
        rates: list[float] = []
        for _ in range(_TRIES):
            words = [_PERFTEST, "-d", port.card.name, "-i", port.number, "-p", str(self._meeting.free_port())]
            own = self._write([*words, *_PERFTEST_FLAGS])
            tail = Finished(own.status, own.output[-2000:], own.errors[-500:])
            done = self._meeting.exchange(tail, Finished)[1]  # the client's, which measures
            if (rate := tools.read_perftest(done)) is not None:
                rates.append(rate)
            if rates and max(rates) >= floor:
                break
        if rates:
            return tools.Measurement(_judge(port.name, max(rates), floor), max(rates))
        said = f"{port.name}: {outcome(_PERFTEST, done)}"
        # Until the two have exchanged their addresses, which they do over TCP, the port has not been used.
        return tools.Measurement(tools.code("fabric").faulty(said) if "remote address" in done.output else Unsure(said))

    def _write(self, words: list[str]) -> Finished:
        if self._meeting.rank == 0:
            return self._host.programs.attempt("perftest", words, _CONNECT_SECONDS + _PERFTEST_SECONDS)
        deadline = time.monotonic() + _CONNECT_SECONDS
        while True:  # the client does not wait for its server
            done = self._host.programs.attempt("perftest", [*words, self._meeting.partner_address], _PERFTEST_SECONDS)
            if _NO_SERVER not in done.output + done.errors or time.monotonic() > deadline:
                return done
            time.sleep(0.5)

    def _pytorch(self) -> TaskAnswer:
        meeting = self._meeting
        said, ending = tools.run_pytorch(
            self._host,
            self._settings.python,
            _PYTORCH_SECONDS,
            test="all-reduce",
            rank=meeting.rank,
            addresses=meeting.addresses,
            port=meeting.free_port(),
            needs_nccl=any(side.ports for side in self._sides),
        )
        rates: dict[str, float] = said.get("rates", {})
        findings = [_judge(name, rate, self._collective_floor()) for name, rate in rates.items()]
        figures = {f"{name}_gbps": rate for name, rate in rates.items()}
        return tools.answer_of([CheckOutcome("PyTorch", _mishaps(said, ending) or findings)], figures)


def _mishaps(said: dict[str, Any], ending: str) -> list[Finding]:
    if said.get("wrong") or ("begun" in said and "rates" not in said):  # a dead link shows as an error or a hang
        return [tools.code("fabric").judge(said.get("wrong") or [ending])]
    return [] if "rates" in said else [Unsure(said.get("untested") or ending)]

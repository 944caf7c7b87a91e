"""Resets a GPU with `nvidia-smi`, which refuses while any client has it open, be it only a monitor.

So the daemons on the GPU are stopped first, and are started again whatever comes of the reset. What was stopped is
written down beforehand, in the journal or the node's labels, for an agent that dies in between.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from faultledger.kubernetes_api import KubernetesError
from faultledger.model.names import matches
from faultledger.node.agent.journal import Journal, StoppedClients
from faultledger.node.machine.host import Host, read
from faultledger.node.machine.programs import Finished, Programs, outcome
from faultledger.node.repairs.kubernetes import KubernetesNode, pod_of
from faultledger.node.repairs.users import NodeProcess, holders
from faultledger.node.settings import AgentSettings

_SMI = "nvidia-smi"
_OPERATOR_ROOT = "/run/nvidia/driver"
_GKE_FOLDER = "/home/kubernetes/bin/nvidia"
# The Operator runs each of its parts where its label is "true", and leaves any other value alone.
_OPERAND = re.compile(r"nvidia\.com/gpu\.deploy\.(?!(?:driver|vgpu-manager|operands)$).+")
_PAUSED = "paused-for-gpu-reset"
_UNIT = re.compile(r"/system\.slice/(?:[^/\n]+\.slice/)*(\w[\w@.:-]*\.service)$", re.MULTILINE)
_UNIT_KINDS = (".service", ".target", ".socket", ".mount", ".scope", ".slice", ".timer", ".path")
_VENDORS_UNIT = re.compile("nvidia|nvsm|dcgm|gpud")
# Jobs on the other GPUs need these, and an A100 on a switch can be reset alone only while the fabric manager runs.
_SHARED = ("nv-fabricmanage", "nvidia-imex", "nvidia-cuda-mps")
_SHARED_UNIT = re.compile("fabricmanager|imex|mps")
_POD_EXIT_SECONDS = 90
_RESTART_SECONDS = 120


def is_nvidia_smi(words: Sequence[str]) -> bool:
    """Not a site's script that is merely told where it is: what comes before it is run for every query too."""
    names = list(map(os.path.basename, words))
    if _SMI not in names:
        return False
    place = names.index(_SMI)
    return bool({"--gpu-reset", "-r"} & {*words[place:]}) and not any("{" in word for word in words[:place])


class GpuReset:
    def __init__(self, host: Host, settings: AgentSettings, journal: Journal, command: Sequence[str]) -> None:
        self._host, self._settings, self._journal = host, settings, journal
        self._kubernetes, self._programs = KubernetesNode(host), Programs()
        self._place = list(map(os.path.basename, command)).index(_SMI)
        self._start = list(command[: self._place + 1])
        self._may_have_paused = self._kubernetes.is_available
        self._deadline = 0.0

    @property
    def has_stopped_clients(self) -> bool:
        return self._may_have_paused or self._journal.page.stopped is not None

    def run(self, words: Sequence[str], address: str, *, must_be_alone: Callable[[], bool]) -> tuple[bool, str]:
        """Whether the GPU was reset and its clients are back, and what happened."""
        self._deadline = time.monotonic() + self._settings.reset_timeout
        try:
            done, message = self._reset(words[self._place + 1 :], address)
            # Before Ampere, and on an A100 board with no fabric manager, linked GPUs can only be reset together.
            if done.status and self._has_nvlink() and not must_be_alone() and self._is_idle():
                done, together = self._reset(["--gpu-reset"], None)
                message += f"; for all GPUs together, {together}"
        finally:
            trouble = self.restart_clients()
        return done.status == 0 and not trouble, "; ".join(filter(None, (message, trouble)))

    def restart_clients(self) -> str:
        """Says what did not start. A boot starts services by itself, so only labels are tried again later."""
        self._deadline = time.monotonic() + _RESTART_SECONDS
        stopped, troubles = self._journal.page.stopped or StoppedClients(), []
        if stopped.units and (done := self._systemctl("start", "--", *stopped.units)).status != 0:
            troubles.append(f"{', '.join(stopped.units)} did not all start again: {outcome('systemctl', done)}")
        for gpu in stopped.persistent_gpus:
            if (done := self._smi("-i", gpu, "-pm", "1")).status != 0:
                troubles.append(f"persistence mode stays off on {gpu}: {outcome(_SMI, done)}")
        with self._journal.writing() as page:
            page.stopped = None
        try:
            if self._may_have_paused:
                if paused := [label for label, value in self._kubernetes.labels().items() if value == _PAUSED]:
                    self._kubernetes.label(dict.fromkeys(paused, "true"))
                self._may_have_paused = False
        except KubernetesError as error:
            troubles.append(f"the GPU Operator's pods may still be paused: {error}")
        return "; ".join(troubles)

    def _reset(self, arguments: Sequence[str], address: str | None) -> tuple[Finished, str]:
        """Of the GPU at this address, or of all."""
        self._end_persistence(address)
        clients = [each for each in holders(self._host, address) if not (address and each.is_named(_SHARED))]
        trouble = "; ".join(filter(None, (*self._stop_units(clients, address), self._pause_pods(clients, address))))
        done = self._smi(*arguments)
        message = outcome(_SMI, done)
        if done.status and (left := list(holders(self._host, address))):
            message += f" (still open in {', '.join(map(str, left[:5]))}{trouble and '; '}{trouble})"
        return done, message

    def _end_persistence(self, address: str | None) -> None:
        """It counts as a client. This also reaches a persistence daemon in the Operator's driver container."""
        target = ["-i", address] if address else []
        modes = self._smi(*target, "--query-gpu=pci.bus_id,persistence_mode", "--format=csv,noheader").output
        for gpu in re.findall(r"^([0-9A-Fa-f:.]+), Enabled", modes, re.MULTILINE):
            self._note(StoppedClients(persistent_gpus=[gpu]))
            self._smi("-i", gpu, "-pm", "0")

    def _stop_units(self, clients: list[NodeProcess], address: str | None) -> list[str]:
        """Says which were left running."""
        daemons = (each for each in clients if each.is_named(self._settings.gpu_daemons))
        units, refusals = [], []
        for unit in sorted({unit for daemon in daemons if (unit := _own_unit(daemon))}):
            dependents = self._dependents([unit])
            if needed := [each for each in dependents if not self._may_stop(each, address)]:
                refusals.append(f"{unit} was not stopped, since {needed[0]} would stop with it")
            else:
                self._note(StoppedClients(units=[unit, *dependents]))
                units.append(unit)
        if units:
            self._systemctl("stop", "--", *units)
        return refusals

    def _may_stop(self, unit: str, address: str | None) -> bool:
        """Only a GPU daemon's. slurmd, a container runtime or the agent itself may well require one."""
        name = unit.removesuffix(".service")
        if name == "slurmd" or (address and _SHARED_UNIT.search(name)):
            return False
        return bool(_VENDORS_UNIT.search(name)) or any(matches(each, name) for each in self._settings.gpu_daemons)

    def _dependents(self, units: list[str]) -> list[str]:
        """systemd stops these along with the units, and would not start them again."""
        found: list[str] = []
        while units:
            named = self._systemctl("show", "--property=RequiredBy,BoundBy,ConsistsOf", "--value", "--", *units).output
            new = sorted({name for name in named.split() if name.endswith(_UNIT_KINDS)} - {*found, *units})
            states = self._systemctl("is-active", "--", *new).output.split() if new else []
            units = [unit for unit, state in zip(new, states, strict=False) if state == "active"]
            found += units
        return found

    def _pause_pods(self, clients: list[NodeProcess], address: str | None) -> str:
        """Says what went wrong."""
        if not (self._kubernetes.is_available and (held_by := {pod_of(each.folder) for each in clients} - {None})):
            return ""
        try:
            pods = self._kubernetes.daemon_pods()
            # One label runs both the device plugin and the MPS daemon.
            shared = {pod_of(each.folder) for each in holders(self._host, None) if address and each.is_named(_SHARED)}
            needed = {label for pod, selector in pods.items() if pod in shared for label in selector}
            labels = {
                label: pod
                for pod, selector in pods.items()
                for label, value in selector.items()
                if pod in held_by and value == "true" and _OPERAND.fullmatch(label) and label not in needed
            }
            if labels:
                self._may_have_paused = True
                self._kubernetes.label(dict.fromkeys(labels, _PAUSED))
        except KubernetesError as error:
            return f"the GPU Operator's pods could not be paused: {error}"
        patience = min(time.monotonic() + _POD_EXIT_SECONDS, self._deadline)
        while time.monotonic() < patience:
            if not any(pod_of(each.folder) in labels.values() for each in holders(self._host, address)):
                break
            time.sleep(0.5)
        return ""

    def _has_nvlink(self) -> bool:
        return re.search(r"\bNV\d+\b", self._smi("topo", "-m").output) is not None

    def _is_idle(self) -> bool:
        """A DaemonSet's pod may be at work too, and a Slurm job may be between two programs."""
        return all(each.is_named(self._settings.gpu_daemons) for each in holders(self._host, None, slurm_steps=True))

    def _note(self, more: StoppedClients) -> None:
        with self._journal.writing() as page:
            stopped = page.stopped = page.stopped or StoppedClients()
            stopped.units = list(dict.fromkeys(stopped.units + more.units))
            stopped.persistent_gpus = list(dict.fromkeys(stopped.persistent_gpus + more.persistent_gpus))

    def _smi(self, *arguments: str) -> Finished:
        """A bare `nvidia-smi` is looked for where the driver is. A path, or a site's wrapper, is run as given."""
        *wrapper, program = self._start
        if program != _SMI or wrapper[:1] not in ([], ["nsenter"]):
            return self._run(_SMI, [*self._start, *arguments])
        root, found = self._host.proc / "1/root", [_SMI]
        if os.path.lexists(f"{root}{_OPERATOR_ROOT}/usr/bin/{_SMI}"):
            found = ["chroot", _OPERATOR_ROOT, _SMI]
        elif os.path.lexists(f"{root}{_GKE_FOLDER}/bin/{_SMI}"):
            found = ["env", f"LD_LIBRARY_PATH={_GKE_FOLDER}/lib64", f"{_GKE_FOLDER}/bin/{_SMI}"]
        return self._run(_SMI, [*(wrapper or self._way_to_host()), *found, *arguments])

    def _systemctl(self, *arguments: str) -> Finished:
        return self._run("systemctl", [*self._way_to_host(), "systemctl", *arguments])

    def _way_to_host(self) -> list[str]:
        with suppress(OSError):
            if os.readlink(self._host.proc / "1/ns/mnt") != os.readlink(self._host.proc / "self/ns/mnt"):
                return ["nsenter", "--target", "1", "--mount", "--"]
        return []

    def _run(self, name: str, words: Sequence[str]) -> Finished:
        if (left := self._deadline - time.monotonic()) <= 0:
            return Finished(None)
        return self._programs.attempt(name, words, left)


def _own_unit(daemon: NodeProcess) -> str | None:
    """Not a unit that merely started it, such as cron or slurmd."""
    found = _UNIT.search(read(daemon.folder / "cgroup") or "")
    if not found or daemon.name == "slurmd":
        return None
    return found[1] if _VENDORS_UNIT.search(found[1]) or found[1].startswith(daemon.name) else None

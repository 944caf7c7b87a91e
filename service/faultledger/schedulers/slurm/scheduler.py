"""Drains and reboots Slurm nodes with scontrol. A drain is ours for as long as its reason is one that we wrote."""

import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from faultledger.errors import UserError
from faultledger.schedulers.scheduler import RACED, ChangeFailure, NodeChange, SchedulerError, SchedulerNode, Work
from faultledger.schedulers.slurm.nodes import SlurmNode, parse, with_decision

_TIMEOUT = 120
_READ_BY_NAME = 100  # nodes: for more, all are read
_UPDATES_PER_ROUND = 250
_NAMES_LENGTH = 1000  # scontrol's lines are of limited length
_REASON_LENGTH = 160
_SETTINGS_SECONDS = 300

_NOT_PLAIN = re.compile(r"[^A-Za-z0-9.,:/()_+-]+")
_SETTING = re.compile(r"^(\w+) *= (.*)$", re.MULTILINE)
_NOW = re.compile(r"^Configuration data as of (\d+)$", re.MULTILINE)
_RUNNING = re.compile(r"^ +JobState=(?:RUNNING|SUSPENDED) .*\n +Requeue=\d Restarts=(\d+) ", re.MULTILINE)
_ARRAY_TASK = re.compile(r"JobId=\d+ ArrayJobId=(\d+) ArrayTaskId=(\d+) ")
_STILL_INVALID = ChangeFailure(
    "Slurm finds less on the node than slurm.conf gives it; restart its slurmd once it is fixed"
)


class Slurm:
    name = "Slurm"
    taken_out = "drained"
    put_back = "undrained"
    hides_nodes = True

    def __init__(self, cluster: str) -> None:
        scontrol = shutil.which("scontrol")
        if scontrol is None:
            raise UserError("scontrol is not on PATH: run this where Slurm's client commands are installed")
        self._scontrol = scontrol
        self._signature = f"[{_plain(cluster)}]"
        self._nodes: dict[str, SlurmNode] = {}  # as last read
        self._settings: dict[str, str] = {}
        self._settings_expire = 0.0

    def label(self, action: str, reason: str) -> str:
        return f"faultledger: {_plain(f'{action}, {reason}'[:_REASON_LENGTH].replace(';', ','))} {self._signature}"

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        nodes = parse(self._listing(names), self._signature)
        self._nodes |= nodes
        return {name: node.seen for name, node in nodes.items()}

    def work(self, names: Collection[str]) -> dict[str, Work]:
        nodes = (self._nodes[name] for name in names)
        return {node.seen.name: "cpu" if self._is_cpu_only(node) else "any" for node in nodes if node.busy}

    def _is_cpu_only(self, node: SlurmNode) -> bool:
        """A completing job has given its GPUs back, and may still be using them. select/linear counts none at all."""
        is_idle = node.accelerators_idle and "COMPLETING" not in node.flags
        return is_idle and self.settings().get("SelectType", "").startswith("select/cons_")

    def now(self) -> float:
        found = _NOW.search(self.show("config"))
        return int(found[1]) + 0.5 if found else time.time()

    def can_wake(self, name: str) -> bool:
        return self._nodes[name].flags & {"POWERED_DOWN", "POWER_UP"} == {"POWERED_DOWN"}

    def wake(self, names: Collection[str]) -> dict[str, ChangeFailure]:
        _, error = self._run(script="".join(f"update NodeName={name} State=POWER_UP\n" for name in names))
        self.read(names)
        return dict.fromkeys(filter(self.can_wake, names), ChangeFailure(error or "scontrol changed nothing"))

    def booted(self, name: str) -> int | None:
        return self._nodes[name].booted

    def settings(self) -> dict[str, str]:
        if time.monotonic() >= self._settings_expire:
            self._settings = dict(_SETTING.findall(self.show("config")))
            self._settings_expire = time.monotonic() + _SETTINGS_SECONDS
        return self._settings

    def show(self, what: str) -> str:
        listing, error = self._run("--all", "--details", "show", what)
        if error:
            raise SchedulerError(f"cannot read Slurm's {what}: {error}")
        return listing

    def running_attempt(self, job_id: str) -> int | None:
        """The job's count of restarts, unless it is not running."""
        found = _RUNNING.search(self._job_record(job_id))
        return int(found[1]) if found else None

    def requeue(self, job_id: str) -> str | None:
        """Why Slurm refused, if it did."""
        task = _ARRAY_TASK.match(self._job_record(job_id))
        return self._run("requeue", f"{task[1]}_{task[2]}" if task else job_id)[1]

    def _job_record(self, job_id: str) -> str:
        """An array's last task has the array's id, by which scontrol means every task."""
        listing, error = self._run("show", "job", job_id)
        if error and "Invalid job id" not in error:
            raise SchedulerError(f"cannot read Slurm's job {job_id}: {error}")
        return next((each for each in listing.split("\n\n") if each.startswith(f"JobId={job_id} ")), "")

    def write(self, changes: Sequence[NodeChange]) -> dict[str, ChangeFailure]:
        refused = {c.node.name for c in changes if not c.label and "INVALID_REG" in self._nodes[c.node.name].flags}
        updates = self._grouped([change for change in changes if change.node.name not in refused])
        failures = dict.fromkeys(refused, _STILL_INVALID)
        for start in range(0, len(updates), _UPDATES_PER_ROUND):
            failures |= self._write_round([c for group in updates[start : start + _UPDATES_PER_ROUND] for c in group])
        return failures

    def reboot(self, decisions: Mapping[str, int]) -> dict[str, ChangeFailure]:
        """Of nodes that we have drained. Returns those that Slurm did not take on."""
        nodes = self.read(decisions)
        labels = {
            name: with_decision(node.ours, decision)
            for name, decision in decisions.items()
            if (node := nodes.get(name)) and node.ours and not self._nodes[name].busy
        }
        # With ASAP or a next state, Slurm would lift our drain at the boot, before any check.
        # A script cannot give this reason: its quotes would become part of it.
        errors = {name: self._run("reboot", f"reason={label}", name)[1] for name, label in labels.items()}
        after = self.read(decisions)
        return {
            name: ChangeFailure(errors[name] or "it skips a node that is powered down") if name in errors else RACED
            for name, decision in decisions.items()
            if not (name in after and (reboot := after[name].reboot) and reboot.decision == decision)
        }

    def cancel_reboots(self, names: Collection[str]) -> dict[str, ChangeFailure]:
        self.read(names)
        _, error = self._run(script="".join(map(self._cancellation, names)))
        after = self.read(names)
        left = (name for name in names if name in after and (reboot := after[name].reboot) and reboot.is_under_way)
        return dict.fromkeys(left, ChangeFailure(error or "scontrol changed nothing"))

    def _cancellation(self, name: str) -> str:
        """Slurm takes the drain and the reason away with the reboot, whoever's they are, so they are put back."""
        node = self._nodes[name]
        reason = node.seen.ours or node.reason.replace('"', "'")
        kept = (f'update NodeName={name} State={state} Reason="{reason}"\n' for state in node.flags & {"DRAIN", "FAIL"})
        return f"cancel_reboot {name}\n{''.join(kept)}"

    def _listing(self, names: Collection[str] | None) -> str:
        if names and len(names) <= _READ_BY_NAME:
            listing, error = self._run("--all", "--details", "show", "nodes", ",".join(names))
            if not error:
                return listing
        return self.show("nodes")

    def _write_round(self, changes: list[NodeChange]) -> dict[str, ChangeFailure]:
        names = [change.node.name for change in changes]
        # Slurm has no conditional update. A last read leaves a person's drain only a moment in which to be missed.
        before = self.read(names)
        failures = {change.node.name: RACED for change in changes if _differs(change.node, before)}
        changes = [change for change in changes if change.node.name not in failures]
        # One scontrol for all, since starting it costs more than an update.
        _, error = self._run(script="".join(map(self._commands, self._grouped(changes))))
        # Its exit status does not say which updates failed.
        after = self.read(names)
        for change in changes:
            node = after.get(change.node.name)
            if node is None or node.theirs:
                failures[change.node.name] = RACED
            elif node.ours != change.label or node.relabelled_at is not None or (change.revive and node.down):
                failures[change.node.name] = ChangeFailure(error or "scontrol changed nothing")
        return failures

    def _grouped(self, changes: Sequence[NodeChange]) -> list[list[NodeChange]]:
        """Those that one line can make."""
        alike = defaultdict(list)
        for change in changes:
            alike[self._commands([change], "NAMES")].append(change)
        size = max(1, _NAMES_LENGTH // max((len(change.node.name) + 1 for change in changes), default=1))
        return [group[start : start + size] for group in alike.values() for start in range(0, len(group), size)]

    def _commands(self, group: list[NodeChange], names: str = "") -> str:
        """The names are Slurm's own, and the label has been through `_plain`. Never DOWN, which kills jobs."""
        change, node = group[0], self._nodes[group[0].node.name]
        names, reboot = names or ",".join(each.node.name for each in group), node.seen.reboot
        update = f"update NodeName={names} State="
        if change.label:
            reason = " : ".join([with_decision(change.label, reboot.decision if reboot else None), *node.notes])
            drain = f'{update}DRAIN Reason="{reason}"\n'
            # Someone's reboot would return the node to service. It still gets its reboot, without that.
            return f"cancel_reboot {names}\n{drain}reboot {names}\n" if node.undrains_after_reboot else drain
        cancel = f"cancel_reboot {names}\n" if reboot and reboot.decision and reboot.stage == "requested" else ""
        if change.revive:
            return f"{update}RESUME\n"
        if "DOWN" in node.flags and "REBOOT_ISSUED" not in node.flags and node.notes:
            # Back in Slurm's own words, since ReturnToService=1 goes by them.
            return f'{cancel}{update}UNDRAIN Reason="{node.notes[-1]}"\n'
        return f"{cancel}{update}UNDRAIN\n"

    def _run(self, *arguments: str, script: str = "") -> tuple[str, str | None]:
        """What scontrol printed, and why it failed."""
        try:
            done = subprocess.run(
                [self._scontrol, *arguments],
                input=script,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT,
                env={name: value for name, value in os.environ.items() if name != "SLURM_TOPO_LEN"}  # it cuts lines
                | {"SLURM_TIME_FORMAT": "%s"},
            )
        except subprocess.TimeoutExpired:
            return "", f"scontrol gave no answer in {_TIMEOUT} s"
        except OSError as error:
            return "", f"cannot run scontrol: {error}"
        if done.returncode == 0 and not (script and done.stderr):
            return done.stdout, None
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
        return "", lines[-1] if lines else f"scontrol exited with {done.returncode}"


def _differs(earlier: SchedulerNode, nodes: Mapping[str, SchedulerNode]) -> bool:
    """In what a change rests on. Jobs may come and go."""
    node = nodes.get(earlier.name)
    if node is None or node.theirs or node.relabelled_at != earlier.relabelled_at:
        return True
    return (node.ours or None, node.reboot) != (earlier.ours or None, earlier.reboot)


def _plain(text: str) -> str:
    """Without what scontrol, a terminal or a script that reads `sinfo` could take for syntax."""
    return _NOT_PLAIN.sub(" ", text).strip()

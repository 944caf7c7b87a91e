"""Drains Slurm nodes with scontrol. A drain is ours for as long as its reason is one that we wrote."""

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection, Sequence

from faultledger.consumers.scheduler import RACED, Change, Failure, SchedulerError, SchedulerNode
from faultledger.errors import UserError

_TIMEOUT = 120
_READ_BY_NAME = 100  # nodes: for more, all are read
_UPDATES_PER_ROUND = 250
_NAMES_LENGTH = 1000  # scontrol's lines are of limited length
_REASON_LENGTH = 160

_NAME = re.compile(r"^NodeName=(\S+)", re.MULTILINE)
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[[^\[\]]*@[^\[\]]*\])? *$", re.MULTILINE)
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9.,:/()_+-]+")
# Slurm adds these to a reason by itself.
_APPENDED = (
    r"(?: ?: (?i:not responding|reboot (?:asap|issued|requested|complete|timed out)|node unexpectedly rebooted))*"
)


class Slurm:
    name = "Slurm"
    taken_out = "drained"
    put_back = "undrained"

    def __init__(self, cluster: str) -> None:
        scontrol = shutil.which("scontrol")
        if scontrol is None:
            raise UserError("scontrol is not on PATH: run this where Slurm's client commands are installed")
        self._scontrol = scontrol
        self._signature = f"[{_plain(cluster)}]"
        self._own_reason = re.compile(rf"(faultledger: [^\[\]]* {re.escape(self._signature)}){_APPENDED}")

    def label(self, action: str, reason: str) -> str:
        return f"faultledger: {_plain(f'{action}, {reason}'[:_REASON_LENGTH])} {self._signature}"

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        if names and len(names) <= _READ_BY_NAME:
            listing, error = self._run("--all", "show", "nodes", ",".join(names))
            if not error:
                return self._parse(listing)
        listing, error = self._run("--all", "show", "nodes")
        if error:
            raise SchedulerError(f"cannot read Slurm's nodes: {error}")
        return self._parse(listing)

    def write(self, changes: Sequence[Change]) -> dict[str, Failure]:
        updates = _grouped(changes)
        failures: dict[str, Failure] = {}
        for start in range(0, len(updates), _UPDATES_PER_ROUND):
            failures |= self._write_round([c for group in updates[start : start + _UPDATES_PER_ROUND] for c in group])
        return failures

    def _write_round(self, changes: list[Change]) -> dict[str, Failure]:
        names = [change.node.name for change in changes]
        # Slurm has no conditional update. A last look leaves a person's drain only a moment in which to be missed.
        before = self.read(names)
        failures = {change.node.name: RACED for change in changes if before.get(change.node.name) != change.node}
        changes = [change for change in changes if change.node.name not in failures]
        # One scontrol for all, since starting it costs more than an update.
        _, error = self._run(script="".join(map(_update, _grouped(changes))))
        # Its exit status does not say which updates failed.
        after = self.read(names)
        for change in changes:
            node = after.get(change.node.name)
            if node is None or node.theirs:
                failures[change.node.name] = RACED
            elif node.ours != change.label:
                failures[change.node.name] = Failure(error or "scontrol changed nothing")
        return failures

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
            )
        except subprocess.TimeoutExpired:
            return "", f"scontrol gave no answer in {_TIMEOUT} s"
        except OSError as error:
            return "", f"cannot run scontrol: {error}"
        if done.returncode == 0 and not (script and done.stderr):
            return done.stdout, None
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
        return "", lines[-1] if lines else f"scontrol exited with {done.returncode}"

    def _parse(self, listing: str) -> dict[str, SchedulerNode]:
        pieces = _NAME.split(listing)
        return {name: self._node(name, text) for name, text in zip(pieces[1::2], pieces[2::2], strict=True)}

    def _node(self, name: str, text: str) -> SchedulerNode:
        found_state, found_reason = _STATE.search(text), _REASON.search(text)
        if found_state is None:
            raise SchedulerError(f"scontrol showed no State for node {name}")
        flags = set(re.findall("[A-Z_]+", found_state[1]))
        reason = found_reason[1] if found_reason else ""
        drained, down = any(flag.startswith("DRAIN") for flag in flags), "DOWN" in flags
        if own := self._own_reason.fullmatch(reason):
            return SchedulerNode(name=name, ours=own[1] if drained else None, down=down)
        # Slurm can return a silent node to service by itself, so that is no protection and no person's doing.
        if drained or (reason and reason != "Not responding"):
            return SchedulerNode(name=name, theirs=f"{found_state[1]} with another's reason ({reason or 'none given'})")
        return SchedulerNode(name=name, down=down)


def _grouped(changes: Sequence[Change]) -> list[list[Change]]:
    """Those that one line can make."""
    by_label = defaultdict(list)
    for change in changes:
        by_label[change.label].append(change)
    size = max(1, _NAMES_LENGTH // max((len(change.node.name) + 1 for change in changes), default=1))
    return [group[start : start + size] for group in by_label.values() for start in range(0, len(group), size)]


def _update(group: list[Change]) -> str:
    """The names are Slurm's own, and the label has been through `_plain`."""
    # Not RESUME, which would also revive a node that is down; not DOWN, which would kill its jobs.
    state = f'State=DRAIN Reason="{group[0].label}"' if group[0].label else "State=UNDRAIN"
    return f"update NodeName={','.join(change.node.name for change in group)} {state}\n"


def _plain(text: str) -> str:
    """Without what scontrol, a terminal or a script that reads `sinfo` could take for syntax."""
    return _NOT_PLAIN.sub(" ", text).strip()

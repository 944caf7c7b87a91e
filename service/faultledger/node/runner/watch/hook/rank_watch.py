"""The watch inside one rank: a thread that tells the runner how the collectives go, in lines of JSON (`messages.py`).

It runs in the job's own Python, 3.8 or later, with the standard library alone. It only reads. Most of the names that it
uses are private to PyTorch, so any error ends the watch, and nothing else.
"""

from __future__ import annotations

import atexit
import faulthandler
import json
import linecache
import os
import signal
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any

_RECORDERS = ("_dump_nccl_trace_json", "_dump_fr_trace_json")  # NCCL's, and the one that gloo writes to
_PULSE = 0.5  # seconds, or longer where a pulse would take more than its share of the time
_PULSE_SHARE = 0.001
_SAMPLE_SHARE = 0.003
_WAITING_FILES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")


class RankWatch:
    def __init__(self, c10d: Any, address: str, tell_failure: Callable[[Exception], None]) -> None:
        self._torch, self._c10d, self._tell_failure = sys.modules["torch"], c10d, tell_failure
        native = self._torch._C._distributed_c10d
        self._recorders = [getattr(native, name) for name in _RECORDERS if hasattr(native, name)]
        self._pid, self._trainer = os.getpid(), threading.get_ident()
        self._address = "\0" + address
        self._thread = threading.Thread(target=self._run, name="faultledger-watch", daemon=True)
        self._is_over = False
        self._place, self._since_ns = self._find_place(), 0
        self._timeouts: dict[str, float | None] = {}  # by group
        self._optimizer: int | None = None
        self._others: set[int] = set()  # the optimizers that have stepped since that one did
        self._steps, self._sample_every = 0, 4
        self._starts: deque[tuple[int, int]] = deque(maxlen=256)
        self._sample: dict[str, Any] | None = None
        self._device: int | None = None

    def start(self) -> None:
        if not self._recorders:
            raise RuntimeError(f"PyTorch {self._torch.__version__} cannot dump its flight recorder as JSON")
        if os.environ.get("TORCH_FR_BUFFER_SIZE", os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE")) == "0":
            raise RuntimeError("the job's environment turns PyTorch's flight recorder off")
        self._is_compiling = self._torch.compiler.is_compiling
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(5)
        self._socket.connect(self._address)
        # While the rank holds the GIL, only a signal gets its stack. This one is harmless with no handler.
        self._stack_pipe = os.pipe() if signal.getsignal(signal.SIGURG) == signal.SIG_DFL else None
        if self._stack_pipe:
            os.set_blocking(self._stack_pipe[1], False)
            faulthandler.register(signal.SIGURG, self._stack_pipe[1])
        self._note_device()
        import_module("torch.optim.optimizer").register_optimizer_step_pre_hook(self._before_step)
        os.register_at_fork(after_in_child=self._close)
        atexit.register(self._stop)
        self._thread.start()

    def start_anew(self) -> None:
        """The script has set its groups up again. Names and numbers start again, so older entries would mislead."""
        self._place, self._since_ns, self._timeouts = self._find_place(), time.time_ns(), {}

    def _find_place(self) -> dict[str, Any]:
        group, local_rank = self._c10d._world.default_pg, os.environ.get("LOCAL_RANK", "")
        return {
            "rank": group.rank(),
            "size": group.size(),
            "local_rank": int(local_rank) if local_rank.isdecimal() else None,
            "port": os.environ.get("MASTER_PORT"),
        }

    def _stop(self) -> None:
        """A thread that is inside PyTorch while Python shuts down can abort the process."""
        if os.getpid() == self._pid:
            self._is_over = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(2)

    def _close(self) -> None:
        self._is_over = True
        with suppress(OSError):
            self._socket.close()

    def _fail(self, error: Exception) -> None:
        if not self._is_over:
            self._is_over = True
            self._tell_failure(error)

    def _run(self) -> None:
        try:
            sent = None
            while not self._is_over:
                if self._place != sent:
                    sent = self._place
                    self._send(
                        type="hello",
                        thread=threading.get_native_id(),
                        stack_pipe=self._stack_pipe and self._stack_pipe[0],
                        ras=os.environ.get("NCCL_RAS_ADDR"),
                        **sent,
                    )
                began = time.thread_time()
                self._send(type="pulse", **self._pulse())
                self._socket.settimeout(min(max(_PULSE, (time.thread_time() - began) / _PULSE_SHARE), 2))
                with suppress(socket.timeout):
                    if not self._socket.recv(64):
                        break
                    self._send(type="snapshot", recorders=self._read_from_this_thread(), **self._whereabouts())
                sample, self._sample = self._sample, None
                if sample:
                    self._send(type="sample", **sample)
        except Exception as error:
            self._fail(error)
        self._close()

    def _send(self, recorders: list[bytes] | None = None, **fields: object) -> None:
        line = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
        if recorders is not None:  # JSON already, and the runner's to parse
            line = line[:-1] + b', "recorders": [' + b",".join(recorders) + b"]}"
        self._socket.settimeout(None)
        self._socket.sendall(line + b"\n", socket.MSG_NOSIGNAL)

    def _pulse(self) -> dict[str, Any]:
        """The recorders' counters, which take microseconds to read and touch no device."""
        calls = 0
        for group, name in list(self._c10d._world.pg_names.items()):
            if name not in self._timeouts:
                self._timeouts[name] = _timeout_of(group)
            if self._c10d._world.pg_map.get(group, ("",))[0] == "gloo":
                calls += group._get_sequence_number_for_group()
        queued = finished = last_queued = 0
        for recorder in self._recorders:
            counters = json.loads(recorder(False, False)).get("pg_status", {}).values()
            last_queued = sum(max(int(each["last_enqueued_collective"]), 0) for each in counters)
            queued += last_queued
            finished += sum(max(int(each["last_completed_collective"]), 0) for each in counters)
        return {
            "queued": queued,
            "finished": finished,
            "transfers": max(calls - last_queued, 0),  # gloo counts sends and receives, and records none
            "steps": self._steps,
            "step_seconds": self._usual_step(),
            "timeouts": sorted(set(filter(None, self._timeouts.values()))),
        }

    def _usual_step(self) -> float | None:
        """A median, which a checkpoint or a compile does not move."""
        starts = [start for _, start in list(self._starts)[-21:]]
        gaps = sorted(starts[index] - starts[index - 1] for index in range(1, len(starts)))
        return gaps[len(gaps) // 2] / 1e9 if gaps else None

    def _read_from_this_thread(self) -> list[bytes]:
        if self._device is not None:  # NCCL's recorder queries CUDA events, which would open a context on device 0
            with suppress(RuntimeError):
                self._torch.cuda.set_device(self._device)
        return [recorder(True, False) for recorder in self._recorders]

    def _whereabouts(self) -> dict[str, Any]:
        world, innermost = self._c10d._world, sys._current_frames().get(self._trainer)
        names, frames = dict(world.pg_names), []
        groups = {names[group]: list(ranks) for group, ranks in list(world.pg_group_ranks.items()) if group in names}
        frame = innermost
        while frame is not None:
            frames.append(
                {"file": frame.f_code.co_filename, "line": frame.f_lineno or 0, "function": frame.f_code.co_name}
            )
            frame = frame.f_back
        blocked_on = innermost and _blocked_on(innermost)
        return {"groups": groups, "since_ns": self._since_ns, "stack": frames, "blocked_on": blocked_on}

    def _before_step(self, optimizer: Any, args: object, kwargs: object) -> None:
        if self._is_compiling() or self._is_over:  # torch.compile must find nothing here to trace
            return
        try:
            if self._is_leading(id(optimizer)):
                self._steps += 1
                self._starts.append((self._steps, time.time_ns()))  # the recorder's clock
                if self._steps % self._sample_every == 0:
                    self._take_sample(optimizer)
        except Exception as error:
            self._fail(error)

    def _is_leading(self, optimizer: int) -> bool:
        """One optimizer's steps are counted: the first, until another has stepped twice without it."""
        if self._optimizer in (None, optimizer) or optimizer in self._others:
            self._optimizer = optimizer
            self._others.clear()
            return True
        self._others.add(optimizer)
        return False

    def _take_sample(self, optimizer: Any) -> None:
        """In the training thread, so never during its capture of a CUDA graph, which a query of an event would break.

        The interval is a power of two, so that ranks pay at the same steps and do not wait for each other in turn.
        """
        self._trainer = threading.get_ident()  # not always the thread that set the group up
        self._note_device()
        if len(self._starts) < 2 or (self._device is not None and self._torch.cuda.is_current_stream_capturing()):
            return
        began, starts = time.thread_time(), list(self._starts)[-self._sample_every - 1 :]
        self._sample = {
            "starts": starts,
            "parameters": sum(each.numel() for group in optimizer.param_groups for each in group["params"]),
            "recorders": [recorder(True, False) for recorder in self._recorders],
        }
        step_seconds = max(self._usual_step() or 0, 1e-6)
        steps_to_pay = (time.thread_time() - began) / _SAMPLE_SHARE / step_seconds
        self._sample_every = max(4, 2 ** int(steps_to_pay).bit_length())

    def _note_device(self) -> None:
        if self._torch.cuda.is_initialized():
            self._device = self._torch.cuda.current_device()


def _timeout_of(group: Any) -> float | None:
    for device in group._device_types:
        with suppress(RuntimeError, AttributeError):  # not every backend has options
            return float(group._get_backend(device).options._timeout.total_seconds())
    return None


def _blocked_on(frame: FrameType) -> list[int] | None:
    """None unless the thread waits for ranks, perhaps with nothing recorded. Then those that its call names."""
    code = frame.f_code
    if code.co_filename.endswith(_WAITING_FILES):
        peer = {"send": "dst", "recv": "src"}.get(code.co_name)
        rank = frame.f_locals.get(peer) if peer else None
        return [rank] if isinstance(rank, int) else []
    # An innermost frame that calls `wait` is in native code, as with the handle of an `irecv`.
    return [] if ".wait(" in linecache.getline(code.co_filename, frame.f_lineno or 0) else None

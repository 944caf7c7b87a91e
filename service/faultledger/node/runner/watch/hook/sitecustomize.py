"""Python runs this at its start, in every process of a job, because the runner puts this folder on PYTHONPATH.

It loads nothing until the process sets up a process group, which is what makes it a rank, whoever started it. Any
Python on the node may meet this file, so it keeps to the syntax of 3.6.
"""

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every start of Python
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_C10D = "torch.distributed.distributed_c10d"
_ADDRESS = os.environ.get("FAULTLEDGER_WATCH", "")
_SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")  # from PyTorch 2.8 on, and before
# Reading a recorder costs time for each entry. gloo's can be short, as its callers wait. NCCL's callers run far ahead.
_UNSIZED = {"_dump_fr_trace_json": 96, "_dump_nccl_trace_json": 2000}


class _AfterImport:
    """A finder that leaves the finding to the others, and attaches the watch once PyTorch's module has run."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name != _C10D:
            return None
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        from importlib.util import find_spec

        spec: Any = find_spec(name)
        try:
            execute = spec.loader.exec_module

            def execute_and_attach(module: "Any") -> None:
                execute(module)
                if module.__name__ == _C10D:
                    _guarded(_attach, module)

            spec.loader.exec_module = execute_and_attach
        except AttributeError:
            pass
        return spec


def _attach(c10d: "Any") -> None:
    make, update = c10d._new_process_group_helper, c10d._update_default_pg
    watches: dict[int, Any] = {}  # by process, since a launcher may fork its ranks

    def size_and_make(*args: object, **kwargs: object) -> "Any":
        _guarded(_size_recorders, sys.modules["torch"]._C._distributed_c10d)
        return make(*args, **kwargs)

    def follow(_: object) -> None:
        if c10d._world.default_pg is None:
            return
        if os.getpid() not in watches:
            watches[os.getpid()] = _guarded(_watch, c10d)
        elif watches[os.getpid()]:
            watches[os.getpid()].start_anew()

    def update_and_watch(*args: object, **kwargs: object) -> "Any":
        result = update(*args, **kwargs)
        _guarded(follow, c10d)
        return result

    c10d._new_process_group_helper, c10d._update_default_pg = size_and_make, update_and_watch


def _size_recorders(native: object) -> None:
    """Each recorder takes its size from the environment at its first use, and older versions default to none."""
    if any(name in os.environ for name in _SIZE_VARIABLES):
        return
    variable = _SIZE_VARIABLES[0 if hasattr(native, "_dump_fr_trace_json") else 1]
    while _UNSIZED:
        recorder, entries = _UNSIZED.popitem()
        if hasattr(native, recorder):
            os.environ[variable] = str(entries)
            try:
                getattr(native, recorder)(False, False)
            finally:
                del os.environ[variable]


def _watch(c10d: object) -> object:
    from importlib.util import module_from_spec, spec_from_file_location

    spec: Any = spec_from_file_location("faultledger_rank_watch", os.path.join(_FOLDER, "rank_watch.py"))
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    watch = module.RankWatch(c10d, _ADDRESS, _tell_failure)
    watch.start()
    return watch


def _guarded(call: "Any", module: object) -> "Any":
    try:
        return call(module)
    except Exception as error:
        _tell_failure(error)
        return None


def _tell_failure(error: Exception) -> None:
    """To the runner, which says it once. On stderr it could be taken for the job's own error."""
    try:
        import json
        import socket

        with socket.socket(socket.AF_UNIX) as runner:
            runner.settimeout(1)
            runner.connect("\0" + _ADDRESS)
            message = {"type": "failed", "error": f"{type(error).__name__}: {error}"[:500]}
            runner.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)
    except Exception:
        pass


def _run_the_next() -> None:
    """Python imports one `sitecustomize` alone, and this one would hide the site's or the user's."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


if _ADDRESS:
    sys.meta_path.insert(0, _AfterImport())
_run_the_next()

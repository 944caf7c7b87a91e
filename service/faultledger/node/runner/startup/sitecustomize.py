"""Makes the launchers inside a job follow its placement, whatever their flags say and whichever script starts them.

Python imports this at its start, since its folder is on the job's PYTHONPATH. It runs in the job's own Python, which
may be older than ours, so it uses only the standard library. It changes nothing until a launcher is imported.
It also tells the runner of an exception that ends a rank, whose own output may go to a file.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def _run_first(owner: Any, name: str, first: Callable[[Any], None]) -> None:
    """`first` gets the function's first argument. A version that lacks the function is left as it is."""
    function = getattr(owner, name, None)

    def both(*args: Any, **kwargs: Any) -> Any:
        if args and "PET_NNODES" in os.environ:
            first(args[0])
        return function(*args, **kwargs)  # type: ignore[misc]

    if function and "TORCHELASTIC_RUN_ID" not in os.environ:  # what a rank launches is its own affair
        setattr(owner, name, both)


def _place_torchrun(config: Any) -> None:
    """The runner alone restarts and gives ranks, so that a spare can take any node's place."""
    env = os.environ
    config.max_restarts = 0
    if config.rdzv_endpoint == "localhost:0":
        return  # --standalone: it works alone and on a port of its own, since a node may run several
    address = env["PET_MASTER_ADDR"]
    config.rdzv_endpoint = f"{f'[{address}]' if ':' in address else address}:{env['PET_MASTER_PORT']}"
    config.rdzv_backend, config.rdzv_configs["rank"] = "static", int(env["PET_NODE_RANK"])
    config.min_nodes = config.max_nodes = int(env["PET_NNODES"])


def _place_accelerate(args: Any) -> None:
    """It reads these from its flags or its file, never from the environment."""
    env = os.environ
    args.machine_rank = int(env["PET_NODE_RANK"])
    args.main_process_ip, args.main_process_port = env["PET_MASTER_ADDR"], int(env["PET_MASTER_PORT"])


def _let_lightning_spawn(_: object) -> None:
    """It starts a process for each device only if it finds no LOCAL_RANK, and they would all inherit one RANK."""
    if os.environ.get("LOCAL_WORLD_SIZE") == "1" and os.environ.get("LOCAL_RANK") == "0":
        for name in ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
            os.environ.pop(name, None)


def _adapt_lightning(environments: Any) -> None:
    _run_first(environments.LightningEnvironment, "__init__", _let_lightning_spawn)
    # It would expect a Slurm task for each device, and there is one for each node.
    environments.SLURMEnvironment.detect = staticmethod(lambda: False)


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "torch.distributed.launcher.api": lambda module: _run_first(module, "launch_agent", _place_torchrun),
    "accelerate.commands.launch": lambda module: _run_first(module, "launch_command", _place_accelerate),
    "lightning.fabric.plugins.environments": _adapt_lightning,
    "lightning_fabric.plugins.environments": _adapt_lightning,
}


class _LauncherFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _ADAPTERS else None
        loader: Any = spec and spec.loader
        if not hasattr(loader, "path"):  # any other loader may serve several modules
            return None
        load = loader.exec_module

        def load_and_adapt(module: Any) -> None:
            load(module)
            _ADAPTERS[name](module)

        loader.exec_module = load_and_adapt
        return spec


def _report_uncaught(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    try:
        if dist := sys.modules.get("torch.distributed"):
            rank = f"[rank{dist.get_rank()}]: " if dist.is_initialized() else ""  # as PyTorch prints it
            text = " ".join(f"{kind.__name__}: {error}".split())[:1000]
            pipe = os.open(os.environ["FAULTLEDGER_UNCAUGHT"], os.O_WRONLY | os.O_NONBLOCK)
            os.write(pipe, f"{rank}{text}\n".encode(errors="replace"))
            os.close(pipe)
    except Exception:
        pass  # the program's own traceback matters more
    _print_uncaught(kind, error, traceback)


def _import_the_hidden_one() -> None:
    """The job's Python may have a sitecustomize of its own."""
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


sys.meta_path.insert(0, _LauncherFinder)
_import_the_hidden_one()
_print_uncaught, sys.excepthook = sys.excepthook, _report_uncaught

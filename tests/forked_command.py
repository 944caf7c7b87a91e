"""Runs `faultledger` in a process forked from one that has already imported the large libraries.

Importing those is most of a short command's time. The command still has its own process, environment, folder, standard
streams and exit status, and imports the product's modules itself. This file is outside `tests.support` because every
fork imports it, and that package imports pytest and the product.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest import mock

_LIBRARIES = """
    alembic.command alembic.config chardet dateutil.parser httpcore httpx msgspec psutil psycopg pydantic redis
    rich.console rich.table sqlalchemy.dialects.postgresql.psycopg sqlalchemy.ext.asyncio structlog typer
    unittest.mock yaml
"""
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(_LIBRARIES.split())
_STARTING = threading.Lock()


def run_forked(args, env, input, timeout, cwd) -> subprocess.CompletedProcess[str]:
    """As `subprocess.run` with captured text."""
    reader, writer = _FORKS.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="faultledger-output-") as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        child = _FORKS.Process(target=_become_the_command, args=(args, env, cwd or Path.cwd(), reader, *outputs))
        # multiprocessing runs the caller's main script again in the child, unless it is named `__main__`.
        with reader, _STARTING, mock.patch.object(sys.modules["__main__"], "__spec__", ModuleSpec("__main__", None)):
            child.start()
        threading.Thread(target=_feed, args=(writer, input), daemon=True).start()
        try:
            child.join(timeout)
            status = child.exitcode
        finally:
            child.kill()
            child.join()
        stdout, stderr = (file.read_text() for file in outputs)
    if status is None:
        raise subprocess.TimeoutExpired(args, timeout, stdout, stderr)
    return subprocess.CompletedProcess(args, status, stdout, stderr)


def _feed(pipe, text):
    with pipe, suppress(BrokenPipeError), open(pipe.fileno(), "w", closefd=False) as file:
        file.write(text)


def _become_the_command(args, env, cwd, stdin, stdout, stderr):
    sys.stdin.close()
    os.dup2(stdin.fileno(), 0)
    for number, path in ((1, stdout), (2, stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    sys.stdin = open(0, errors=sys.stdout.errors)  # noqa: SIM115
    sys.stdout = open(1, "w", errors=sys.stdout.errors, closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.dont_write_bytecode = False
    multiprocessing.set_start_method(None, force=True)
    sys.argv = ["faultledger", *args]
    runpy.run_module("faultledger", run_name="__main__")

"""The backtest task. It starts a child process at the lowest priority and returns, so no fold ever waits for it."""

import os
import subprocess
import sys
import threading
from contextlib import suppress

from celery import shared_task

from faultledger.runtime.wakeups import BACKTEST_TASK

_LOWEST_PRIORITY = 19
_running = threading.Lock()


@shared_task(name=BACKTEST_TASK)
def look_for_backtests() -> None:
    if _running.acquire(blocking=False):
        threading.Thread(target=_run_child, name="backtest", daemon=True).start()


def _run_child() -> None:
    command = [sys.executable, "-P", "-m", "faultledger_workers.backtest_runner", str(os.getpid())]
    try:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child, suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)
    finally:
        _running.release()

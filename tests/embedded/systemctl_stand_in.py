"""Runs a unit's command as systemd.service(5) and systemd.exec(5) describe it. `reboot` only writes down that it ran.

`boot` starts the units that are enabled. The words in /etc/stand-in-flags are added to each command.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

STATE = Path("/var/lib/stand-in")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def start(unit):
    if pid_of(unit):
        return
    lines = Path(f"/etc/systemd/system/{unit}.service").read_text().splitlines()
    settings = [line.split("=", 1) for line in lines if "=" in line and not line.startswith("#")]
    env = {"PATH": f"{PATH}:{os.environ['PATH'].rpartition(':')[2]}"}  # the last has the tests' Python
    for key, value in settings:
        if key in ("Environment", "EnvironmentFile"):
            text = value if key == "Environment" else Path(value).read_text()
            env |= dict(word.split("=", 1) for word in shlex.split(text))
    command = []
    for word in shlex.split(dict(settings)["ExecStart"]):
        command += shlex.split(env.get(word[1:], "")) if word.startswith("$") else [word]
    with suppress(FileNotFoundError):
        command += Path("/etc/stand-in-flags").read_text().split()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, (STATE / f"{unit}.log").open("a") as log:
        if waits := ["Type", "notify"] in settings:
            (STATE / "notify").unlink(missing_ok=True)
            notify.bind(env.setdefault("NOTIFY_SOCKET", str(STATE / "notify")))
            notify.settimeout(0.2)
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, env=env, cwd="/", start_new_session=True, **streams)
        (STATE / f"{unit}.pid").write_text(str(process.pid))
        while waits:
            if process.poll() is not None:
                sys.exit((STATE / f"{unit}.log").read_text())
            with suppress(TimeoutError):
                waits = notify.recv(64) != b"READY=1"


def pid_of(unit):
    with suppress(OSError):
        os.kill(pid := int((STATE / f"{unit}.pid").read_text()), 0)
        return pid


def stop(unit):
    if pid := pid_of(unit):
        os.kill(pid, signal.SIGTERM)
    while pid_of(unit):
        time.sleep(0.05)


STATE.mkdir(exist_ok=True)
verb, *units = [word for word in sys.argv[1:] if not word.startswith("-")]
if verb == "reboot":
    with (STATE / "reboots").open("a") as reboots:
        print("reboot", file=reboots)
elif verb == "boot":
    for mark in STATE.glob("*.enabled"):
        start(mark.stem)
elif verb in ("enable", "stop", "restart"):
    for unit in units:
        (STATE / f"{unit}.enabled").touch() if verb == "enable" else stop(unit)
        if verb == "restart" or "--now" in sys.argv:
            start(unit)
elif verb != "daemon-reload":
    sys.exit(f"the stand-in has no {verb}")

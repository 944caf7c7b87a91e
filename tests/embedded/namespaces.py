"""A network and machines of the test's own, so that a service may listen on all addresses and install itself."""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support import clean_environment, need_program
from tests.support.programs import skip_unless_ci

ADDRESS = "192.0.2.1"  # set aside for documentation, and known only inside the namespace
_CLONE_NEWNET = 0x40000000
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INIT = "import signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(flush=True); sys.stdin.read()"
_MOUNTS = """\
mount -t tmpfs disk {disk}
for folder in /etc /opt /usr/local /var/lib /var/cache /run; do
  mkdir -p {disk}/upper$folder {disk}/work$folder
  mount -t overlay -o lowerdir=$folder,upperdir={disk}/upper$folder,workdir={disk}/work$folder disk $folder
done
rm -rf /etc/faultledger /opt/faultledger* /usr/local/bin/faultledger /var/lib/faultledger*
printf '127.0.0.1 localhost\\n{address} head\\n' | cat - /etc/hosts > {disk}/hosts
mount --bind {disk}/hosts /etc/hosts
hostname {name}
exec {python} -c '{init}'
"""


@contextmanager
def own_network() -> Iterator[None]:
    """Moves this thread, and all that it starts, to a network that has only loopback and `ADDRESS`."""
    libc, ip = ctypes.CDLL(None), need_program("ip")
    with open("/proc/thread-self/ns/net") as earlier:
        if libc.unshare(_CLONE_NEWNET):
            skip_unless_ci("a network namespace cannot be made here")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            subprocess.run([ip, "address", "add", ADDRESS, "dev", "lo"], check=True)
            yield
        finally:
            assert libc.setns(earlier.fileno(), _CLONE_NEWNET) == 0


class IsolatedHost:
    """It has its own name, processes and system folders. What is written to those is lost with it."""

    def __init__(self, init: psutil.Process, env: dict[str, str]) -> None:
        self.init, self.env = init, env
        self.enter = [need_program("nsenter"), f"--target={init.pid}", "--mount", "--uts", "--pid"]

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.init.pid}/root{inside}")

    def add_program(self, name: str, text: str) -> None:
        self.path(f"/usr/local/bin/{name}").write_text(text)
        self.path(f"/usr/local/bin/{name}").chmod(0o755)

    def run(self, line: str, cwd: object = "/", status: int = 0, input: str = "") -> str:
        shell = ["bash", "-o", "pipefail", "-c", f"cd {cwd} && {line}"]
        done = subprocess.run(
            [*self.enter, *shell], env=self.env, input=input, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == status, f"{line}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@contextmanager
def isolated_host(folder: Path, name: str) -> Iterator[IsolatedHost]:
    (disk := folder / f"{name}-disk").mkdir()
    python = Path(sys.executable).resolve()
    script = _MOUNTS.format(disk=disk, name=name, address=ADDRESS, python=python, init=_INIT)
    unshare = [need_program("unshare"), "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    env = clean_environment({"PATH": f"{_PATH}:{python.parent}", "MAKEFLAGS": ""})
    for inherited in ("FAULTLEDGER_DATA_DIR", "VIRTUAL_ENV", "PYTHONPATH"):
        env.pop(inherited, None)
    # Its first process ends with this pipe, and the kernel then ends all the others.
    with subprocess.Popen([*unshare, "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            skip_unless_ci("namespaces with overlay mounts cannot be made here")
        yield IsolatedHost(psutil.Process(holder.pid).children()[0], env)

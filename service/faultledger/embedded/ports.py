"""Ports to listen on."""

import errno
import secrets
import socket
from collections.abc import Container

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8470
# Below the ephemeral range, where an outgoing connection could take the port of a server that is restarting.
_CANDIDATES = range(15000, 32000)


def port_problem(port: int, host: str = LOOPBACK) -> str | None:
    """Why nothing can listen there, if that is so."""
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EADDRINUSE):
            return f"cannot listen on {host}: {error.strerror}. Choose another address with --host."
        cause = "needs root" if error.errno == errno.EACCES else "is already in use"
        return f"port {port} {cause}. Choose another with --port."
    return None


def free_port(preferred: int | None = None, avoid: Container[int] = ()) -> int:
    candidates = [secrets.choice(_CANDIDATES) for _ in range(200)]
    for port in [preferred, *candidates]:
        if port and port not in avoid and not port_problem(port):
            return port
    raise OSError(f"cannot listen on any port of {LOOPBACK}")

"""Loopback ports."""

import secrets
import socket
from collections.abc import Container

LOOPBACK = "127.0.0.1"
# Below the ephemeral range, where an outgoing connection could take the port of a server that is restarting.
_CANDIDATES = range(15000, 32000)


def port_problem(port: int) -> str | None:
    """Why nothing can listen on this port, if that is so."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except PermissionError:
        return "needs root"
    except OSError:
        return "is already in use"
    return None


def free_port(preferred: int | None = None, avoid: Container[int] = ()) -> int:
    candidates = [secrets.choice(_CANDIDATES) for _ in range(200)]
    for port in [preferred, *candidates]:
        if port and port not in avoid and not port_problem(port):
            return port
    raise OSError(f"cannot listen on any port of {LOOPBACK}")

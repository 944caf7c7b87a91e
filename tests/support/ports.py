"""Loopback ports that no other test process is about to use."""

import atexit
import errno
import socket
from collections import deque

from faultledger.embedded import ports

_MOST_CLAIMS = 200
_claims: deque[socket.socket] = deque()
atexit.register(lambda: [claim.close() for claim in _claims])


def free_port() -> int:
    """A port looks free until its server has started, and whenever a test stops that server, so it is claimed too.

    The claim is an abstract socket's name, which only one process can hold and which ends with that process.
    """
    while True:
        port, claim = ports.free_port(), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0faultledger-test-port-{port}")
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
            continue
        _claims.append(claim)
        if len(_claims) > _MOST_CLAIMS:
            _claims.popleft().close()
        return port

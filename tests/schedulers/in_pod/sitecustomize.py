"""What a container has and the stand-in kubelet cannot give: its account's mount, and the names of Services."""

import json
import os
import socket

from faultledger import kubernetes_api

if "POD_ROOT" in os.environ:
    kubernetes_api._ACCOUNT = os.path.join(os.environ["POD_ROOT"], kubernetes_api._ACCOUNT)

_PORTS = json.loads(os.environ.get("SERVICE_PORTS", "{}"))  # where each HOST:PORT is on loopback
_true_getaddrinfo = socket.getaddrinfo


def _getaddrinfo(host, port, *args, **options):
    if str(host).endswith(".svc"):
        host, port = "127.0.0.1", _PORTS[f"{host}:{port}"]
    return _true_getaddrinfo(host, port, *args, **options)


socket.getaddrinfo = _getaddrinfo

"""What a container has and the stand-in kubelet cannot give: its account's mount, and the names of Services."""

import os
import socket

from faultledger import kubernetes_api

if "POD_ROOT" in os.environ:
    kubernetes_api._ACCOUNT = os.path.join(os.environ["POD_ROOT"], kubernetes_api._ACCOUNT)

_true_getaddrinfo = socket.getaddrinfo


def _getaddrinfo(host, *args, **options):
    return _true_getaddrinfo("127.0.0.1" if str(host).endswith(".svc") else host, *args, **options)


socket.getaddrinfo = _getaddrinfo

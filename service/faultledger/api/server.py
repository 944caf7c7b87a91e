"""Runs the API on Granian: one parent, and child processes that share the port."""

import gc
import ipaddress
import os
import resource
import shutil
import signal
import socket
import ssl
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cryptography import x509
from granian.constants import HTTPModes, Interfaces, SSLProtocols
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server import Server

from faultledger.api.contract.limits import MAX_HEADERS, Limits, load_limits
from faultledger.api.doctor.steps import Deployment
from faultledger.errors import UserError
from faultledger.logs import configure_logging
from faultledger.settings import ServiceSettings

MAX_CONNECTIONS = 65_536
SPARE_FILES = 256
STOP_SECONDS = 5
HEADER_SECONDS = 30  # It also ends a connection that is idle between requests.


def serve(
    settings: ServiceSettings,
    *,
    host: str = "127.0.0.1",
    port: int = 8470,
    processes: int = 1,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
) -> None:
    """Serves until SIGINT or SIGTERM."""
    limits = load_limits()
    _check_tls(tls_cert, tls_key)
    address = _free_address(host, port)
    deployment = Deployment(
        is_on_loopback=ipaddress.ip_address(address).is_loopback,
        certificate_expires=x509.load_pem_x509_certificates(tls_cert.read_bytes())[0].not_valid_after_utc
        if tls_cert
        else None,
        up_folder=os.environ.get("FAULTLEDGER_UP_FOLDER"),
        is_in_pod="KUBERNETES_SERVICE_HOST" in os.environ and "FAULTLEDGER_UP_FOLDER" not in os.environ,
    )
    with tempfile.TemporaryDirectory(prefix="faultledger-metrics-") as counters:
        # prometheus_client reads this on import. The children then count in files, and any of them reports the sum.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        server = Server(
            "faultledger",
            address=address,
            port=port,
            interface=Interfaces.ASGI,
            workers=processes,
            websockets=False,
            http=HTTPModes.http1,  # Where HTTP/2 is offered too, a connection that never speaks has no time limit.
            http1_settings=HTTP1Settings(header_read_timeout=HEADER_SECONDS * 1000, max_buffer_size=MAX_HEADERS),
            backlog=4096,
            backpressure=_allow_many_connections(),
            ssl_cert=tls_cert,
            ssl_key=tls_key,
            ssl_protocol_min=SSLProtocols.tls12,
            respawn_failed_workers=True,
            respawn_interval=0,
            workers_kill_timeout=STOP_SECONDS,
            log_level=LogLevels.warning,
            log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
        )
        configure_logging(settings.log_level, settings.log_format)
        server.serve(target_loader=partial(_load_app, settings, limits, deployment, os.getpid()), wrap_loader=False)


def _load_app(settings: ServiceSettings, limits: Limits, deployment: Deployment, parent: int) -> Any:
    from faultledger.api.app import create_app

    configure_logging(settings.log_level, settings.log_format)
    sys.setswitchinterval(0.001)  # A thread that parses a large body hands back to the event loop sooner.
    threading.Thread(target=_stop_with_parent, args=(parent,), daemon=True).start()
    app = create_app(settings, limits, deployment)
    gc.freeze()  # Collections need not walk all that has been imported,
    gc.set_threshold(20_000, 1, 1000)  # nor, with every request stopped, much of the clusters' state at once.
    return app


def _stop_with_parent(parent: int) -> None:
    """An orphan would keep the port from the server that replaces a killed one."""
    while os.getppid() == parent:
        time.sleep(0.2)
    shutil.rmtree(os.environ["PROMETHEUS_MULTIPROC_DIR"], ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(1)
    os._exit(1)


def _check_tls(cert: Path | None, key: Path | None) -> None:
    if cert is None and key is None:
        return
    if cert is None or key is None:
        raise UserError("TLS needs both a certificate and its key.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UserError(f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error}") from None


def _free_address(host: str, port: int) -> str:
    """Granian binds with SO_REUSEPORT, and would silently share the port with another service's API."""
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    return str(address[0])


def _allow_many_connections() -> int:
    """Every node's agent may keep a connection open, which is far beyond the usual 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS if hard == resource.RLIM_INFINITY else min(hard, MAX_CONNECTIONS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    return max(soft - SPARE_FILES, soft // 2)

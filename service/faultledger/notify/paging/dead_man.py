"""Pings an outside monitor, which raises its own alarm when the pings stop. Its URL is a secret."""

from collections.abc import Callable

from faultledger.client.urls import http_url
from faultledger.consumers.heartbeats import Heartbeater
from faultledger.errors import UserError
from faultledger.notify.paging.targets import http_client, request

_SECONDS = 30


class DeadMansSwitch(Heartbeater):
    def __init__(self, address: str, warn: Callable[[str], None]) -> None:
        if (url := http_url(address.strip())) is None or len(address.split()) > 1 or ",http" in address:
            raise UserError("--ping needs one URL that starts with http:// or https:// and names a host")
        http = http_client(url)
        http.follow_redirects = True

        def ping() -> float:
            request(http, "GET", url)
            return _SECONDS

        super().__init__("the ping of the dead man's switch", ping, warn)

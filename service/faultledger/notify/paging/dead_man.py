"""Pings an outside monitor, which raises its own alarm when the pings stop. Its URL is a secret."""

from collections.abc import Callable

import httpx

from faultledger.consumers.presence import Pulse
from faultledger.errors import UserError
from faultledger.notify.paging.targets import http_client, request

_SECONDS = 30


class DeadMansSwitch(Pulse):
    def __init__(self, address: str, warn: Callable[[str], None]) -> None:
        try:
            url = httpx.URL(address.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or len(address.split()) > 1 or ",http" in address:
            raise UserError("--ping needs one URL that starts with http:// or https:// and names a host")
        http = http_client(url)
        http.follow_redirects = True

        def ping() -> float:
            request(http, "GET", url)
            return _SECONDS

        super().__init__("the ping of the dead man's switch", ping, warn)

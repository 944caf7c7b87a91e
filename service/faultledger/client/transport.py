"""HTTP with retries, and failures turned into errors that say what to do."""

import os
import random
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from faultledger.backoff import Backoff
from faultledger.client.discovery import Address, Credential, find_service
from faultledger.client.errors import ServiceError, Unreachable
from faultledger.client.urls import is_loopback
from faultledger.errors import UserError

SITE_CA_FILE = "/etc/faultledger/ca.pem"  # trusted beside the system's authorities, unless another is named

_BUSY = (408, 429, 503)
_GATEWAY_FAILED = (502, 504)
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.1, 2.0, 300.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_HINTS = {401: "check FAULTLEDGER_TOKEN"}


class HttpTransport:
    def __init__(
        self, url: str | None, token: str | Credential | None, ca_file: Path | str | None, timeout: float
    ) -> None:
        self._credential = None if isinstance(token, str) else token
        self._given = url, token
        self.address = self._find()
        self._timeout = timeout
        self._ca_file = ca_file or os.environ.get("FAULTLEDGER_CA_FILE")
        self._http = self._open()

    @property
    def ca_file(self) -> Path | str | None:
        return self._ca_file or self.address.ca_file

    def _find(self) -> Address:
        url, token = self._given
        return token if isinstance(token, Address) else find_service(url, token if isinstance(token, str) else None)

    def _open(self) -> httpx.Client:
        parts = urlsplit(self.address.url)
        return httpx.Client(
            verify=_trust(self.ca_file, self.address.authority, tls=parts.scheme == "https"),
            trust_env=not is_loopback(parts.hostname),
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        *,
        params: dict[str, Any],
        content: bytes | None,
        headers: dict[str, str],
        retry_for: float,
        repeatable: bool,
        stream: bool = False,
    ) -> httpx.Response:
        """A request that is not `repeatable` is sent again only when it surely had no effect."""
        deadline = time.monotonic() + retry_for
        backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
        may_renew = True
        while True:
            credential = self._credential or self.address
            token = credential.current()
            request = self._http.build_request(
                method,
                self.address.url + path,
                params=params,
                content=content,
                headers={**headers, "Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(self._timeout + float(params.get("wait", 0)), connect=min(self._timeout, 5)),
            )
            asked = 0.0
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.RequestError as error:
                trouble = f"cannot reach the service at {self.address.url}: {str(error) or type(error).__name__}"
                if "CERTIFICATE_VERIFY_FAILED" in trouble:
                    raise UserError(f"{trouble}. Name your site's CA file in FAULTLEDGER_CA_FILE") from None
                if not repeatable and not isinstance(error, _NEVER_SENT):
                    raise Unreachable(f"{trouble}. The request may have been carried out") from None
                self._find_again()
            else:
                if response.status_code == 401 and may_renew and credential.renew(token):
                    may_renew = False
                    continue
                refusal = _refusal(response)
                if response.status_code not in (_BUSY + _GATEWAY_FAILED if repeatable else _BUSY):
                    raise refusal
                trouble = f"the service at {self.address.url} is not available: {refusal}"
                asked = _retry_after(response)
            delay = asked + backoff.pause() * random.uniform(0.5, 1)
            if time.monotonic() + delay > deadline:
                raise Unreachable(trouble)
            time.sleep(delay)

    def _find_again(self) -> None:
        """`faultledger up` may have come back on another port, or with TLS."""
        with suppress(UserError):
            earlier, self.address = self.address, self._find()
            if (earlier.url, earlier.ca_file) != (self.address.url, self.address.ca_file):
                self._http = self._open()


def _trust(ca_file: Path | str | None, authority: str | None, *, tls: bool) -> ssl.SSLContext:
    if not tls:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and saves loading the system's certificates
    try:
        context = ssl.create_default_context(cafile=ca_file or None, cadata=authority)
        if not (ca_file or authority) and os.access(ca_file := SITE_CA_FILE, os.R_OK):
            context.load_verify_locations(ca_file)
        return context
    except OSError as error:
        raise UserError(f"cannot use the CA file {ca_file}: {error.strerror}") from None


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("Retry-After", "0")
    try:
        seconds = float(text) if text.isdigit() else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        problem = response.json()
    except ValueError:
        problem = None
    status = response.status_code
    if not isinstance(problem, dict):
        message = f"HTTP {status} {response.reason_phrase}, not from faultledger; check FAULTLEDGER_URL"
        return ServiceError(message, status, {})
    message = str(problem.get("detail") or problem.get("title") or f"HTTP {status}")
    if status in _HINTS:
        message += f" ({_HINTS[status]})"
    return ServiceError(message, status, problem)

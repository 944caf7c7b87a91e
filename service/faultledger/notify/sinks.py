"""Where `follow` can deliver a decision: to a command or a webhook."""

import asyncio
import os
import signal
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

import httpx
import msgspec

from faultledger.client.urls import http_url, is_loopback
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson

_VARIABLES = ("id", "seq", "cluster", "action", "node", "device", "node_action", "method", "job", "reason")
_VARIABLE_LENGTH = 4096
_LONGEST_RETRY_AFTER = 3600


class DeliveryError(Exception):
    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Command:
    """Nothing is ever put into the command's text: a decision arrives on standard input and in variables."""

    def __init__(self, command: str, timeout: float) -> None:
        if not command.strip():
            raise UserError("--exec needs a command")
        self._command = command
        self._timeout = timeout

    def __call__(self, decision: DecisionJson) -> None:
        variables = {
            f"FAULTLEDGER_{field.upper()}": ""
            if (value := decision.get(field)) is None
            else str(value)[:_VARIABLE_LENGTH]
            for field in _VARIABLES
        }
        try:
            child = subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.PIPE,
                env={**os.environb, **{name.encode(): value.encode() for name, value in variables.items()}},
                start_new_session=True,
            )
        except OSError as error:
            raise DeliveryError(f"cannot start the command: {error.strerror}") from None
        try:
            child.communicate(msgspec.json.encode(decision) + b"\n", self._timeout)
        except subprocess.TimeoutExpired:
            raise DeliveryError(f"the command was stopped after {self._timeout:g} s") from None
        finally:
            if child.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if child.returncode:
            raise DeliveryError(f"the command exited with {child.returncode}")


class Webhook:
    """Messages name only the host, since the rest of a webhook's URL is often its secret."""

    def __init__(self, url: str, headers: Sequence[str], timeout: float) -> None:
        if (checked := http_url(url)) is None:
            raise UserError("--webhook needs a URL that starts with http:// or https:// and names a host")
        self._url, self._timeout = checked, timeout
        # httpx bounds only each read and write, so a slow answer could last for ever. A task can be ended whole.
        self._runner = asyncio.Runner()
        self._http = httpx.AsyncClient(
            headers=[("Content-Type", "application/json"), *map(_header, headers)],
            timeout=None,
            verify=ssl.create_default_context(),
            trust_env=not is_loopback(checked.host),
        )

    def __call__(self, decision: DecisionJson) -> None:
        try:
            answer = self._runner.run(asyncio.wait_for(self._post(decision), self._timeout))
        except TimeoutError:
            raise DeliveryError(f"{self._url.host} gave no answer in {self._timeout:g} s") from None
        except httpx.RequestError as error:
            raise DeliveryError(f"cannot reach {self._url.host}: {str(error) or type(error).__name__}") from None
        if not answer.is_success:
            asked = answer.headers.get("Retry-After", "")
            retry_after = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
            raise DeliveryError(f"{self._url.host} answered {answer.status_code}", retry_after)

    async def _post(self, decision: DecisionJson) -> httpx.Response:
        headers = {"Idempotency-Key": quote(decision["id"], safe=":")}
        async with self._http.stream(
            "POST", self._url, content=msgspec.json.encode(decision), headers=headers
        ) as answer:
            return answer


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not (colon and name and " " not in name and text.isascii() and text.isprintable()):
        raise UserError("--header takes one line of ASCII, as in 'Authorization: Bearer TOKEN'")
    return name, value

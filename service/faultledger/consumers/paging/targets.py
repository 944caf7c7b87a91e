"""Where messages go: any service that Apprise knows, and Alertmanager. A target's URL is a secret."""

import hashlib
import logging
import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

import httpx
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction
from apprise.plugins.workflows import NotifyWorkflows

from faultledger.consumers.paging.memory import Alert, Message
from faultledger.consumers.paging.wording import CONSOLE
from faultledger.consumers.sinks import DeliveryError
from faultledger.errors import UserError

_TIMEOUT = 15
_ALERTMANAGER = {"alertmanager": "http", "alertmanagers": "https"}
# Long, so that a pager that has stopped resolves nothing by its silence.
_ALERT_LIFE = timedelta(days=1)
_WORD = re.compile(r"\w+")


class Target(ABC):
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.key = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
        rest = re.sub(r"[?&]\w+=", " ", url.partition("://")[2].lower())
        self._secrets = set(_WORD.findall(f"{rest} {unquote(rest)}"))

    @abstractmethod
    def send(self, message: Message) -> None:
        """Raises `DeliveryError`."""

    def remind(self, alerts: list[Alert]) -> None:  # noqa: B027
        """Says that these are still open, to a target that forgets."""

    def scrubbed(self, text: str) -> str:
        """Any part of a URL may be its secret: PagerDuty's key stands where a host would."""
        return _WORD.sub(lambda found: "***" if found[0].lower() in self._secrets else found[0], text)


def open_targets(urls: Iterable[str]) -> list[Target]:
    library = logging.getLogger("apprise")  # its lines quote URLs
    library.propagate = False
    library.addHandler(logging.NullHandler())
    return [_open(url, f"target {number}") for number, url in enumerate(dict.fromkeys(urls), 1)]


def _open(url: str, name: str) -> Target:
    found = re.match(r"([a-z0-9]{2,20})://", url, re.IGNORECASE)
    if not found:
        raise UserError(f"{name} is not a URL such as slack://…, mailto://… or alertmanager://…")
    scheme = found[1].lower()
    if scheme in _ALERTMANAGER:
        return Alertmanager(url, f"{name} (Alertmanager)")
    asset = AppriseAsset(app_id="faultledger", image_url_mask="", image_url_logo="", async_mode=False)
    service = Apprise.instantiate(url, asset=asset)
    if service is None and scheme in ("http", "https"):
        advice = "for a webhook, begin it with json:// or jsons://, and for Alertmanager with alertmanager://"
        raise UserError(f"{name} is the address of no service that Apprise knows; {advice}")
    if service is None:
        raise UserError(f"{name} is not a URL that Apprise can use: check its scheme, {scheme}://, and its parts")
    kind = {NotifyPagerDuty: PagerDuty, NotifyWorkflows: Teams}.get(type(service), Notifier)
    return kind(url, f"{name} ({service.service_name})", service)


class Notifier(Target):
    """Chat, mail and the like, which get each message as it is."""

    body_format = NotifyFormat.TEXT
    overflow = OverflowMode.TRUNCATE  # a service that refused a long message would refuse it for ever

    def __init__(self, url: str, name: str, service: NotifyBase) -> None:
        super().__init__(url, name)
        self._service: Any = service
        self._apprise = Apprise(service)
        if "overflow=" not in url:
            self._service.overflow_mode = self.overflow
        if "rto=" not in url:
            self._service.socket_read_timeout = _TIMEOUT  # to give up on a slow answer is to send the message twice

    def send(self, message: Message) -> None:
        self._notify(message.title, message.body, message.opens)

    def _notify(self, title: str, body: str, opens: Alert | None) -> None:
        grave = NotifyType.FAILURE if opens and opens.severity == "critical" else NotifyType.WARNING
        mood = grave if opens else NotifyType.SUCCESS
        with self._apprise.notify(body, title, notify_type=mood, body_format=self.body_format) as result:
            if not result:
                raise DeliveryError(" ".join(entry.message for entry in result.logs()) or "it gave no reason")


class Teams(Notifier):
    """A card has only Markdown, in which escaped text would lose its line ends and its link."""

    body_format = NotifyFormat.MARKDOWN
    overflow = OverflowMode.UPSTREAM  # it takes far more than Apprise reckons

    def send(self, message: Message) -> None:
        lines = [
            f"[Open the console]({line.removeprefix(CONSOLE)})"
            if line.startswith(CONSOLE)
            else convert_between(NotifyFormat.TEXT, NotifyFormat.MARKDOWN, line)  # type: ignore[no-untyped-call]
            for line in message.body.split("\n")
            if line
        ]
        self._notify(message.title, "\n\n".join(lines), message.opens)


class PagerDuty(Notifier):
    def send(self, message: Message) -> None:
        if alert := message.opens:
            self._event(PagerDutyAction.TRIGGER, alert)
        for alert in message.closes:
            self._event(PagerDutyAction.RESOLVE, alert)

    def _event(self, action: str, alert: Alert) -> None:
        service = self._service
        service.action, service.dedup, service.click = action, f"faultledger-{alert.cluster}-{alert.id}", alert.link
        service.details["message"] = alert.body
        self._notify("", alert.title, alert)


class Alertmanager(Target):
    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name)
        try:
            given = httpx.URL(url)
        except httpx.InvalidURL:
            given = httpx.URL()
        if not given.host:
            raise UserError(f"{name} needs a host, as in alertmanager://alerts.example:9093")
        self._labels = dict(given.params)
        path = given.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        self._url = given.copy_with(scheme=_ALERTMANAGER[given.scheme], path=path, query=None)
        self._http = httpx.Client(
            timeout=_TIMEOUT,
            verify=ssl.create_default_context(),
            # A site's HTTP_PROXY cannot reach this machine's loopback.
            trust_env=given.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def send(self, message: Message) -> None:
        firing = [self._alert(message.opens, _ALERT_LIFE)] if message.opens else []
        self._post(firing + [self._alert(alert, timedelta(0)) for alert in message.closes])

    def remind(self, alerts: list[Alert]) -> None:
        self._post([self._alert(alert, _ALERT_LIFE) for alert in alerts])

    def _alert(self, alert: Alert, life: timedelta) -> dict[str, Any]:
        own = {"alertname": "FaultledgerPage", "cluster": alert.cluster, "kind": alert.kind, "severity": alert.severity}
        start = datetime.fromtimestamp(alert.since, UTC)
        return {
            "labels": own | self._labels | {"page": str(alert.id)},
            "annotations": {"summary": alert.title, "description": alert.body},
            "startsAt": start.isoformat(),
            "endsAt": max(start, datetime.now(UTC) + life).isoformat(),
            "generatorURL": alert.link,
        }

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        if not alerts:
            return
        try:
            answer = self._http.post(self._url, json=alerts)
        except httpx.RequestError as error:
            raise DeliveryError(str(error) or type(error).__name__) from None
        if not answer.is_success:
            raise DeliveryError(f"it answered {answer.status_code}")

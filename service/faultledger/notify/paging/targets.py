"""Where messages go: any service that Apprise knows, and Alertmanager. A target's URL is a secret."""

import hashlib
import logging
import re
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote

import httpx
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from faultledger.client.urls import is_loopback
from faultledger.errors import UserError
from faultledger.notify.paging.recipients import Delivery
from faultledger.notify.paging.state import Alert, Message
from faultledger.notify.paging.wording import CONSOLE
from faultledger.notify.sinks import DeliveryError

_TIMEOUT = 15
_ALERTMANAGER = {"alertmanager": "http", "alertmanagers": "https"}
# Long, so that a pager that has stopped resolves nothing by its silence.
_ALERT_LIFE = timedelta(days=1)
# Alerts are dated back by this, for a proxy whose clock is not quite Alertmanager's.
_CLOCK_MARGIN = timedelta(minutes=1)
_WORD = re.compile(r"\w+")
# Apprise's plugins that open and resolve alerts, each with its attribute for the key that ties the two.
_ALERT_KEYS = {
    "NotifyFireHydrant": "dedup",
    "NotifyGoAlert": "dedup",
    "NotifyILert": "dedup",
    "NotifyIncidentIO": "dedup",
    "NotifyJira": "alias",
    "NotifyOpsgenie": "alias",
    "NotifyOpsiMate": "dedup",
    "NotifyPagerDuty": "dedup",
    "NotifyPagerTree": "thirdparty",
    "NotifySIGNL4": "external_id",
    "NotifySplunk": "entity_id",
    "NotifySquadcast": "dedup",
}


class PageTarget(ABC):
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.key = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
        rest = re.sub(r"[?&]\w+=", " ", url.partition("://")[2].lower())
        self._secrets = set(_WORD.findall(f"{rest} {unquote(rest)}"))

    @abstractmethod
    def send(self, message: Message, delivery: Delivery | None = None) -> None:
        """Raises `DeliveryError`."""

    def remind(self, alerts: list[Alert]) -> None:  # noqa: B027
        """Says that these are still open, to a target that forgets."""

    def scrubbed(self, text: str) -> str:
        """Any part of a URL may be its secret: PagerDuty's key stands where a host would."""
        return _WORD.sub(lambda found: "***" if found[0].lower() in self._secrets else found[0], text)


def open_targets(urls: Iterable[str]) -> list[PageTarget]:
    library = logging.getLogger("apprise")  # its lines quote URLs
    library.propagate = False
    library.addHandler(logging.NullHandler())
    return [_open(url, f"target {number}") for number, url in enumerate(dict.fromkeys(urls), 1)]


def _open(url: str, name: str) -> PageTarget:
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
    plugin = type(service).__name__
    kind = _SPECIAL.get(plugin, Alerter if plugin in _ALERT_KEYS else Notifier)
    return kind(url, f"{name} ({service.service_name})", service)


class Notifier(PageTarget):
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

    def send(self, message: Message, delivery: Delivery | None = None) -> None:
        (delivery or Delivery()).track(self._service, "message")
        self._notify(message.title, self._body(message), message.opens)

    def _body(self, message: Message) -> str:
        return message.body

    def _notify(self, title: str, body: str, opens: Alert | None) -> None:
        severity = NotifyType.FAILURE if opens and opens.severity == "critical" else NotifyType.WARNING
        notify_type = severity if opens else NotifyType.SUCCESS
        with self._apprise.notify(body, title, notify_type=notify_type, body_format=self.body_format) as result:
            if not result:
                raise DeliveryError(" ".join(entry.message for entry in result.logs()) or "it gave no reason")


class Mail(Notifier):
    """Each `cc` and `bcc` gets a mail of its own: one that is refused would fail a mail that the rest have taken."""

    def __init__(self, url: str, name: str, service: NotifyBase) -> None:
        super().__init__(url, name, service)
        mail = self._service
        copied = (mail.cc | mail.bcc) - {address for _, address in mail.targets}
        mail.targets += [(False, address) for address in sorted(copied)]
        mail.cc, mail.bcc = set(), set()


class Teams(Notifier):
    """A card has only Markdown, in which escaped text would lose its line ends and its link."""

    body_format = NotifyFormat.MARKDOWN
    overflow = OverflowMode.UPSTREAM  # it takes far more than Apprise reckons

    def _body(self, message: Message) -> str:
        lines = [
            f"[Open the console]({line.removeprefix(CONSOLE)})"
            if line.startswith(CONSOLE)
            else convert_between(NotifyFormat.TEXT, NotifyFormat.MARKDOWN, line)  # type: ignore[no-untyped-call]
            for line in message.body.split("\n")
            if line
        ]
        return "\n\n".join(lines)


class Alerter(Notifier):
    """An alerting service, which gets an event when an alert opens and one when all of it is resolved."""

    def __init__(self, url: str, name: str, service: NotifyBase) -> None:
        super().__init__(url, name, service)
        self._attribute = _ALERT_KEYS[type(service).__name__]
        self._given_key, self._given_action = getattr(service, self._attribute), self._service.action

    def send(self, message: Message, delivery: Delivery | None = None) -> None:
        delivery = delivery or Delivery()
        if alert := message.opens:
            self._prepare(alert, self._given_action, delivery)
            self._open(alert)
        for alert in message.closes:
            self._prepare(alert, "map", delivery)  # by the notification's type, and a success resolves
            self._close(alert)

    def _prepare(self, alert: Alert, action: str, delivery: Delivery) -> None:
        self._service.action = action
        setattr(self._service, self._attribute, self._key(alert))
        delivery.track(self._service, str(alert.id))

    def _key(self, alert: Alert) -> str | None:
        return _own_key(alert) if alert.keyed else self._given_key

    def _open(self, alert: Alert) -> None:
        self._notify(alert.title, alert.body, alert)

    def _close(self, alert: Alert) -> None:
        self._notify(alert.title, "Resolved.", None)  # with no key, a plugin goes by the title


def _own_key(alert: Alert) -> str:
    return f"faultledger-{alert.cluster}-{alert.id}"


class PagerDuty(Alerter):
    def _key(self, alert: Alert) -> str:
        return _own_key(alert)

    def _open(self, alert: Alert) -> None:
        service = self._service
        service.action, service.click, service.details["message"] = "trigger", alert.link, alert.body
        self._notify("", alert.title, alert)


class Opsgenie(Alerter):
    """And Jira Service Management, which has its API. Apprise would close a request's id, which is not the alert's."""

    def __init__(self, url: str, name: str, service: NotifyBase) -> None:
        super().__init__(url, name, service)
        # A second request with the same alias would be dropped as a repeat, and its responders with it.
        self._service.batch_size = self._service.default_batch_size

    def _key(self, alert: Alert) -> str:
        return _own_key(alert)

    def _close(self, alert: Alert) -> None:
        service = self._service
        regions = JIRA_API_LOOKUP if type(service).__name__ == "NotifyJira" else OPSGENIE_API_LOOKUP
        url = httpx.URL(f"{regions[service.region_name]}/{_own_key(alert)}/close?identifierType=alias")
        with http_client(url, verify=service.verify_certificate) as http:
            http.headers["Authorization"] = f"GenieKey {service.apikey}"
            request(http, "POST", url, {"source": "faultledger"})


_SPECIAL: dict[str, type[Notifier]] = {
    "NotifyEmail": Mail,
    "NotifyJira": Opsgenie,
    "NotifyOpsgenie": Opsgenie,
    "NotifyPagerDuty": PagerDuty,
    "NotifyWorkflows": Teams,
}


class Alertmanager(PageTarget):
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
        self._http = http_client(given)

    def send(self, message: Message, delivery: Delivery | None = None) -> None:
        self._post([message.opens] if message.opens else [], message.closes)

    def remind(self, alerts: list[Alert]) -> None:
        self._post(alerts, [])

    def _post(self, firing: list[Alert], resolved: list[Alert]) -> None:
        if firing or resolved:
            now = self._its_time() - _CLOCK_MARGIN
            ends = [*((alert, now + _ALERT_LIFE) for alert in firing), *((alert, now) for alert in resolved)]
            request(self._http, "POST", self._url, [self._alert(alert, now, end) for alert, end in ends])

    def _its_time(self) -> datetime:
        """It ignores an end that is in its future, and newer releases also one that is before the alert's start."""
        answer = request(self._http, "HEAD", self._url, any_status=True)
        try:
            return parsedate_to_datetime(answer.headers["Date"]).replace(tzinfo=UTC)
        except (KeyError, ValueError):
            return datetime.now(UTC)

    def _alert(self, alert: Alert, now: datetime, end: datetime) -> dict[str, Any]:
        own = {"alertname": "FaultledgerPage", "cluster": alert.cluster, "kind": alert.kind, "severity": alert.severity}
        age = timedelta(seconds=max(time.time() - alert.since, 0))
        return {
            "labels": own | self._labels | {"page": str(alert.id)},
            "annotations": {"summary": alert.title, "description": alert.body},
            "startsAt": (now - age - _CLOCK_MARGIN / 10).isoformat(),
            "endsAt": end.isoformat(),
            "generatorURL": alert.link,
        }


def http_client(url: httpx.URL, *, verify: bool = True) -> httpx.Client:
    return httpx.Client(
        timeout=_TIMEOUT, verify=verify and ssl.create_default_context(), trust_env=not is_loopback(url.host)
    )


def request(
    http: httpx.Client, method: str, url: httpx.URL, body: object = None, *, any_status: bool = False
) -> httpx.Response:
    """Raises `DeliveryError`."""
    try:
        answer = http.request(method, url, json=body)
    except httpx.RequestError as error:
        raise DeliveryError(str(error) or type(error).__name__) from None
    if not (answer.is_success or any_status):
        raise DeliveryError(f"it answered {answer.status_code}")
    return answer

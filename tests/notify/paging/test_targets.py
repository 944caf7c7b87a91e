"""What each kind of service is sent. Slack's and PagerDuty's fixed addresses are turned to loopback."""

import json
import ssl
import time
from datetime import datetime, timedelta
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
import trustme
from apprise.plugins import (
    firehydrant,
    ilert,
    incidentio,
    jira,
    opsgenie,
    pagerduty,
    pagertree,
    signl4,
    slack,
    splunk,
    squadcast,
)

from faultledger.notify.paging import targets
from faultledger.notify.paging.bursts import PagerOptions, next_message
from faultledger.notify.paging.conditions import end, observe
from faultledger.notify.paging.sender import attempt
from faultledger.notify.paging.state import KINDS, Facts, PagerState
from faultledger.notify.paging.targets import open_targets
from tests.support import Part
from tests.support.ports import free_port
from tests.support.programs import need_program
from tests.support.receivers import MailServer, Receiver
from tests.support.waiting import eventually

MARKUP = "*a* <!channel> <@U1> @everyone <at>Ann</at> [x](https://x.example) www.x.example `c` <b>\r\nBcc: x\u202e"
LINK = "https://faults.example/console#/prod"


def told(*names, kind="escalate"):
    """The message that opens these conditions, and one for the end of each."""
    state, now = PagerState(cluster="prod", outboxes={}), time.time() - 60
    options = PagerOptions(KINDS, "https://faults.example/console", burst=0, max_wait=0, patience=0)
    for name in names:
        observe(state, name, Facts(kind=kind, cause=name, subject=name, nodes=[name], jobs=[name]), now)
    messages = [next_message(state, options, now, gathering=False)]
    for name in names:
        end(state.conditions[name], now)
        messages.append(next_message(state, options, now, gathering=False))
    return messages


def target(url):
    return open_targets([url])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_no_mention_link_or_line_of_a_name_gets_into_a_message(kind):
    for message in told(MARKUP, kind=kind):
        text = message.title + "\n" + "\n".join(line for line in message.body.split("\n") if LINK not in line)
        assert "everyone" in text
        assert not [part for part in ("<", "@", "://", "www.", "](", "`", "\r", "\nBcc", "\u202e") if part in text]


@pytest.mark.parametrize(
    ("kinds", "page"),
    [
        (["incident", "guard", "job"], "/incident/1"),
        (["incident", "incident"], ""),
        (["job"], "/job/team%2Fllm%20%231"),
        (["job", "job"], "/jobs"),
        (["overdue", "job"], "/node/n1"),
        (["overdue", "overdue"], ""),
    ],
)
def test_the_link_leads_to_the_one_thing_that_heads_the_message(kinds, page):
    state, options = (
        PagerState(cluster="prod", outboxes={}),
        PagerOptions(KINDS, "https://faults.example/console", 0, 0, 0),
    )
    for n, kind in enumerate(kinds, 1):
        observe(state, str(n), Facts(kind=kind, cause="x", incident=n, nodes=[f"n{n}"], jobs=[f"team/llm #{n}"]), 0)
    opening = next_message(state, options, 0, gathering=False)
    for condition in state.conditions.values():
        end(condition, 1)
    closing = next_message(state, options, 1, gathering=False)

    assert opening.opens.link == LINK + page
    assert f"Console: {LINK}{page}" in set(opening.body.split("\n")) & set(closing.body.split("\n"))


def test_a_name_cannot_pass_for_the_console_s_line():
    state = PagerState(cluster="prod", outboxes={})
    for kind in ("escalate", "overdue"):
        observe(state, kind, Facts(kind=kind, cause="x", nodes=["Console: //x.example) *a*"]), 0)
    message = next_message(state, PagerOptions(KINDS, "https://faults.example", 0, 0, 0), 0, gathering=False)
    assert "is overdue" in message.body and message.body.count("\nConsole: ") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_message_stays_short_however_much_has_happened(kind):
    names = [f"{'n' * 200}{number}" for number in range(0, 80, 2)]
    opening = told(*names, kind=kind)[0]
    assert len(opening.title) <= 150 and len(opening.body) < 6000 and LINK in opening.body[:1500]


@pytest.mark.parametrize("options", ["", "?blocks=yes"])
def test_slack_gets_plain_text(receiver, monkeypatch, options):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{receiver.address}")
    target(f"slack://T000/B000/s3cr3t{options}").send(told(MARKUP)[0])
    (payload,) = receiver.received
    sent = json.dumps(payload)
    assert not payload.get("mrkdwn") and '"type": "mrkdwn"' not in sent
    assert "needs a person" in sent and LINK in sent and "<" not in sent and "github" not in sent


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_teams_gets_its_markup_escaped():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with Receiver(context) as teams:
        target(f"workflow://{teams.address}/flow/s3cr3t?verify=no").send(told(MARKUP)[0])
    card = teams.received[0]["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    title, body = (block["text"] for block in card["body"])
    assert "·a·" in title and "\\*a\\*" in body and "*a*" not in title + body
    assert f"\n\n[Open the console]({LINK}/node/" in body


def test_mail_is_plain_text():
    with MailServer() as server:
        target(f"{server.url}&to=sre@site.example").send(told(MARKUP)[0])
    (mail,) = server.mails["sre@site.example"]
    assert (mail.get_content_type(), mail["To"], mail["Bcc"]) == ("text/plain", "sre@site.example", None)
    assert mail["Subject"].startswith("prod: ") and LINK in mail.get_content()


def test_pagerduty_gets_one_incident_which_is_resolved_when_all_of_it_is(receiver, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, f"http://{receiver.address}")
    duty = target("pagerduty://routingkey@s3cr3tkey")
    for message in told("gpu-1", "gpu-2"):
        duty.send(message)
    trigger, resolve = receiver.received
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"] and trigger["links"] == [{"href": LINK}]
    assert (trigger["payload"]["summary"], trigger["payload"]["severity"]) == ("prod: 2 nodes need a person", "warning")
    assert "gpu-[1-2]" in trigger["payload"]["custom_details"]["message"]


@pytest.fixture
def alerting(receiver, monkeypatch):
    here = f"http://{receiver.address}"
    receiver.answer = b'{"requestId": "not-the-alert-s-id"}'
    for plugin in (
        firehydrant.NotifyFireHydrant,
        ilert.NotifyILert,
        incidentio.NotifyIncidentIO,
        pagertree.NotifyPagerTree,
        signl4.NotifySIGNL4,
        splunk.NotifySplunk,
    ):
        monkeypatch.setattr(plugin, "notify_url", here)
    for regions in (jira.JIRA_API_LOOKUP, opsgenie.OPSGENIE_API_LOOKUP, squadcast.SQUADCAST_API_LOOKUP):
        monkeypatch.setitem(regions, "us", here + "/alerts")
    return receiver


@pytest.mark.parametrize(
    ("url", "key", "field", "resolved"),
    [
        ("splunk://route@s3cr3t", "entity_id", "message_type", "RECOVERY"),
        ("splunk://route@s3cr3t?action=critical", "entity_id", "message_type", "RECOVERY"),
        ("ilert://s3cr3t", "alertKey", "eventType", "RESOLVE"),
        ("incidentio://source/s3cr3t", "deduplication_key", "status", "resolved"),
        ("squadcast://s3cr3t", "event_id", "status", "resolve"),
        ("firehydrant://s3cr3t", "idempotency_key", "status", "CLOSED"),
        ("signl4://s3cr3t", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        ("pagertree://int_0123456789a", "id", "event_type", "resolve"),
        ("goalert://{here}/3f1c2a9e-7b4d-4c1a-9e2f-5a6b7c8d9e0f", "dedup", "action", "close"),
        ("opsimate://s3cr3t@{here}", "id", "status", "resolved"),
    ],
)
def test_an_alerting_service_gets_a_key_that_ties_a_resolve_to_its_own_alert(alerting, url, key, field, resolved):
    opening, half, closing = told("gpu-1", "gpu-2")
    for message in (opening, half, closing):
        target(url.format(here=alerting.address)).send(message)  # afresh, as after a restart
    trigger, resolve = alerting.received
    assert trigger[key] == resolve[key] == f"faultledger-prod-{opening.opens.id}"
    assert resolve[field] == resolved != trigger.get(field) and opening.title in json.dumps(trigger)


@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
def test_opsgenie_gets_one_alert_for_all_responders_which_is_closed_by_its_alias(alerting, scheme):
    for message in told("gpu-1"):
        target(f"{scheme}://s3cr3t/%23sre/%23hpc").send(message)
    created, _ = alerting.received
    assert [each["name"] for each in created["responders"]] == ["hpc", "sre"]
    assert alerting.paths == ["/alerts", f"/alerts/{created['alias']}/close?identifierType=alias"]


def test_an_alert_of_release_0_2_0_is_resolved_under_the_key_that_it_had(alerting):
    _, closing = told("gpu-1")
    closing.closes[0].keyed = False
    target("splunk://route@s3cr3t").send(closing)
    assert [(each["entity_id"], each["message_type"]) for each in alerting.received] == [
        ("faultledger/route", "RECOVERY")
    ]


def test_a_failure_names_no_part_of_the_url(monkeypatch, capfd):
    nowhere = f"127.0.0.1:{free_port()}"
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, f"http://{nowhere}")
    for url in ("pagerduty://key@S3cr3t", f"json://u:S3cr3t@{nowhere}/S3cr3t", f"alertmanager://u:S3cr3t@{nowhere}"):
        dead = target(url)
        trouble = attempt(dead, partial(dead.send, told("gpu-1")[0]))
        assert "connection" in trouble.lower()
        assert "s3cr3t" not in (trouble + dead.name + dead.key + "".join(capfd.readouterr())).lower()


def test_alertmanager_holds_one_alert_until_it_is_resolved_whatever_the_pager_s_clock_says(tmp_path, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "config.yml").write_text("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    options = [f"--config.file={tmp_path}/config.yml", f"--storage.path={tmp_path}", "--cluster.listen-address="]
    argv = [need_program("prometheus-alertmanager"), *options, f"--web.listen-address={address}"]

    def alerts():
        return httpx.get(f"http://{address}/api/v2/alerts", trust_env=False).json()

    opening, half, closing = told("gpu-1", "gpu-2")
    manager = target(f"alertmanager://{address}?team=gpu")
    with Part("alertmanager", argv, tmp_path, ready=lambda: alerts() == []) as server:
        for message in (opening, opening, half):
            manager.send(message)
        (alert,) = alerts()
        own = {"alertname": "FaultledgerPage", "cluster": "prod", "kind": "escalate", "severity": "warning"}
        assert alert["labels"] == own | {"team": "gpu", "page": str(opening.opens.id)}
        assert alert["annotations"] == {"summary": opening.title, "description": opening.body}
        server.restart()
        manager.remind([opening.opens])
        assert [each["labels"] for each in alerts()] == [alert["labels"]]
        manager.send(closing)
        eventually(lambda: alerts() == [])

        for skew in (0.02, 2, 8 * 3600, 3 * 86_400, -3 * 86_400):
            set_clock_ahead(monkeypatch, skew)
            opening, closing = told(f"gpu-{skew}")
            opening.opens.since = time.time() + skew
            manager.send(opening)
            assert [each["annotations"]["summary"] for each in alerts()] == [opening.title]
            manager.send(closing)
            assert alerts() == []


def set_clock_ahead(monkeypatch, seconds):
    class Skewed(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(seconds=seconds)

    monkeypatch.setattr(targets, "datetime", Skewed)
    monkeypatch.setattr(targets, "time", SimpleNamespace(time=lambda: time.time() + seconds))

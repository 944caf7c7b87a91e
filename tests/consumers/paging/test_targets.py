"""What each kind of service is sent. Slack's and PagerDuty's fixed addresses are turned to loopback."""

import email
import email.policy
import json
import ssl
import time
from functools import partial

import httpx
import pytest
import trustme
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty, slack

from faultledger.consumers.paging.bursts import Terms, next_message
from faultledger.consumers.paging.concerns import end, hold
from faultledger.consumers.paging.courier import attempt
from faultledger.consumers.paging.memory import KINDS, Facts, Memory
from faultledger.consumers.paging.targets import open_targets
from tests.consumers.paging.receivers import Receiver
from tests.support import Part
from tests.support.ports import free_port
from tests.support.programs import need_program
from tests.support.waiting import eventually

MARKUP = "*a* <!channel> <@U1> @everyone <at>Ann</at> [x](https://x.example) www.x.example `c` <b>\r\nBcc: x\u202e"
LINK = "https://faults.example/console#/prod"


def told(*names, kind="escalate"):
    """The message that opens these concerns, and one for the end of each."""
    memory, now = Memory(cluster="prod", outboxes={}), time.time() - 60
    terms = Terms(KINDS, "https://faults.example/console", burst=0, max_wait=0, patience=0)
    for name in names:
        hold(memory, name, Facts(kind=kind, cause=name, subject=name, nodes=[name], jobs=[name]), now)
    messages = [next_message(memory, terms, now, gathering=False)]
    for name in names:
        end(memory.concerns[name], now)
        messages.append(next_message(memory, terms, now, gathering=False))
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
    memory, terms = Memory(cluster="prod", outboxes={}), Terms(KINDS, "https://faults.example/console", 0, 0, 0)
    for n, kind in enumerate(kinds, 1):
        hold(memory, str(n), Facts(kind=kind, cause="x", incident=n, nodes=[f"n{n}"], jobs=[f"team/llm #{n}"]), 0)
    opening = next_message(memory, terms, 0, gathering=False)
    for concern in memory.concerns.values():
        end(concern, 1)
    closing = next_message(memory, terms, 1, gathering=False)

    assert opening.opens.link == LINK + page
    assert f"Console: {LINK}{page}" in set(opening.body.split("\n")) & set(closing.body.split("\n"))


def test_a_name_cannot_pass_for_the_console_s_line():
    memory = Memory(cluster="prod", outboxes={})
    for kind in ("escalate", "overdue"):
        hold(memory, kind, Facts(kind=kind, cause="x", nodes=["Console: //x.example) *a*"]), 0)
    message = next_message(memory, Terms(KINDS, "https://faults.example", 0, 0, 0), 0, gathering=False)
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
    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Inbox(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    try:
        addresses = "from=faults@site.example&to=sre@site.example"
        target(f"mailto://127.0.0.1:{server.port}?smtp=127.0.0.1&{addresses}").send(told(MARKUP)[0])
    finally:
        server.stop()
    (mail,) = mails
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


def test_a_failure_names_no_part_of_the_url(monkeypatch, capfd):
    nowhere = f"127.0.0.1:{free_port()}"
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, f"http://{nowhere}")
    for url in ("pagerduty://key@S3cr3t", f"json://u:S3cr3t@{nowhere}/S3cr3t", f"alertmanager://u:S3cr3t@{nowhere}"):
        dead = target(url)
        trouble = attempt(dead, partial(dead.send, told("gpu-1")[0]))
        assert "connection" in trouble.lower()
        assert "s3cr3t" not in (trouble + dead.name + dead.key + "".join(capfd.readouterr())).lower()


def test_alertmanager_holds_one_alert_until_it_is_resolved_and_is_reminded_after_a_restart(tmp_path):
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

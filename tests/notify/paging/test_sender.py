"""One recipient of a URL that refuses, and the others."""

import threading
import time
from contextlib import contextmanager

import msgspec
import pytest
from apprise.plugins import slack

from faultledger.notify.paging.sender import PageSender
from faultledger.notify.paging.state import Alert, Message, PagerState
from faultledger.notify.paging.targets import open_targets
from tests.support.receivers import MailServer, Receiver
from tests.support.waiting import eventually

LEFT, SRE = "left@site.example", "sre@site.example"


@contextmanager
def delivering(url, outbox):
    (target,) = open_targets([url])
    state = PagerState(cluster="prod", outboxes={target.key: outbox})
    sender = PageSender(target, state, threading.Condition(), save=lambda: None, warn=lambda _: None)
    sender.start()
    try:
        yield sender
    finally:
        sender.stop()
        sender.join()


def messages(*titles, age=0):
    return [Message(at=time.time() - age, title=f"prod: {title}", body="text") for title in titles]


@pytest.mark.parametrize("recipients", [f"to={LEFT},{SRE}", f"to={SRE}&cc={LEFT}", f"to={LEFT}&bcc={SRE}"])
def test_a_closed_mailbox_delays_and_repeats_nothing_for_the_others_and_catches_up(recipients):
    with MailServer() as server:
        server.closed, outbox = {LEFT}, messages("first", "second")
        with delivering(f"{server.url}&{recipients}", outbox) as sender:
            eventually(lambda: server.refusals >= 2)
            assert server.titles(SRE) == ["first", "second"]
            assert f"does not reach {LEFT}" in sender.trouble and sender.reaches_someone
        server.closed, saved = set(), msgspec.json.encode(outbox)
        outbox = msgspec.json.decode(saved, type=list[Message])
        with delivering(f"{server.url}&{recipients}", outbox):
            eventually(lambda: not outbox)
    assert server.titles(LEFT) == server.titles(SRE) == ["first", "second"] and b"site.example" not in saved


def test_a_target_whose_every_mailbox_is_closed_reaches_nobody_and_keeps_only_its_last_old_message():
    with MailServer() as server:
        server.closed, outbox = {LEFT, SRE}, messages("first", "second", age=2 * 86_400)
        with delivering(f"{server.url}&to={LEFT},{SRE}", outbox) as sender:
            eventually(lambda: len(outbox) == 1)
            assert "takes no messages" in sender.trouble and not sender.reaches_someone
            server.closed = set()
            eventually(lambda: sender.trouble is None)
    assert server.titles(SRE) == ["second"]


class Filter(Receiver):
    def status_for(self, body):
        return 400 if "first" in body["title"] else 200


def test_a_message_that_is_always_refused_holds_up_only_its_own_resolve(monkeypatch):
    monkeypatch.setattr("faultledger.notify.paging.sender._OVERTAKE_SECONDS", 0)
    first, resolve, _ = outbox = messages("first", "resolved", "other")
    first.opens = Alert(id=1, cluster="prod", kind="incident", since=0, title="first", body="", link="")
    resolve.closes = [first.opens]
    with Filter() as receiver, delivering(receiver.url, outbox) as sender:
        eventually(lambda: len(outbox) == 2)
        assert receiver.titles() == ["other"] and "takes no messages" in sender.trouble


class Slack(Receiver):
    """As an incoming webhook answers for a channel that is archived."""

    def status_for(self, body):
        return 410 if body["channel"] == "#archived" else 200


def test_an_archived_channel_holds_up_no_other(monkeypatch):
    with Slack() as webhook:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{webhook.address}")
        with delivering("slack://T000/B000/s3cr3t/#archived/#gpu", messages("first", "second")) as sender:
            eventually(lambda: webhook.requests >= 5)
    assert [each["attachments"][0]["title"] for each in webhook.received] == ["prod: first", "prod: second"]
    assert "does not reach #archived" in sender.trouble

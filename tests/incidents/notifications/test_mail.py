"""Email, on a real SMTP server."""

import asyncio
import email
import email.policy
import runpy

import pytest
from aiosmtpd.controller import Controller

from headwater import settings as production
from headwater.local.ports import Port
from incidents.alerts.tasks import WATCH_OUTAGE
from incidents.integrations.email.messages.checkups import examine
from incidents.models import Cursor
from incidents.policy import load_policy
from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.environment import ROOT
from tests.incidents.integrations.pagerduty.world import ODD

TEAM = "team@example.com"
LEAD = "lead@example.com"


class Mailbox:
    def __init__(self):
        self.messages = []
        self.recipients = []
        self.refusals = {}
        self.seconds_to_accept = 0
        self.hangs_up = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        await asyncio.sleep(self.seconds_to_accept)
        if self.hangs_up:
            server.transport.close()
        return "250 OK"

    def openings(self):
        return [message.get_content().splitlines()[0] for message in self.messages]


@pytest.fixture
def mailbox(world, settings, monkeypatch):
    monkeypatch.delenv("PAGERDUTY_ROUTING_KEY")
    server = Controller(Mailbox(), "127.0.0.1", Port().release(), server_hostname="localhost")
    server.start()
    settings.EMAIL_BACKEND = production.EMAIL_BACKEND
    settings.EMAIL_HOST = server.hostname
    settings.EMAIL_PORT = server.port
    settings.HEADWATER_EMAIL = True
    world.configure(fallback={"email": [TEAM]}, backup={"email": [LEAD]}, reminders=1)
    yield server.handler
    server.stop()


def test_each_real_change_is_one_mail_in_one_thread(world, mailbox):
    incident = world.alert(world.orders)
    world.alert(world.orders)
    assert f"/plans/{incident['plans'][0]['id']}/" in mailbox.messages[0].get_content()
    world.later(hours=5)
    world.settle()
    world.act(incident, "acknowledge")
    world.act(incident, "severity", severity="critical")
    world.act(incident, "resolve", reason="Reloaded.")
    world.act(incident, "reopen")
    expected = ["is open", "Reminder", "Escalated", "severity is critical", "resolved. Reloaded.", "was reopened"]
    assert all(part in line for part, line in zip(expected, mailbox.openings(), strict=True))
    assert mailbox.recipients == [TEAM, TEAM, LEAD, TEAM, TEAM, TEAM]
    first, *others = mailbox.messages
    assert {(message["References"].split()[0], message["Subject"]) for message in others} == {
        (first["Message-ID"].strip(), f"Re: {first['Subject']}")
    }
    assert len({message["Message-ID"] for message in mailbox.messages}) == len(world.audited("email.send")) == 6


def test_names_stay_text_and_add_no_header(world, mailbox):
    world.alert(world.odd, title="注文 =?utf-8?q?=0A?=\r\nBcc: spy@example.com\u2028\n\n<b>")
    (message,) = mailbox.messages
    assert (mailbox.recipients, message["Bcc"], message.get_content_type()) == ([TEAM], None, "text/plain")
    assert message["Subject"].endswith("注文 = ?utf-8?q?=0A?= Bcc: spy@example.com <b>")
    assert ODD in message.get_content()


def test_a_server_that_is_down_or_refuses_an_address_loses_and_doubles_nothing(world, mailbox, settings):
    gone = "gone@example.com"
    full = "full@example.com"
    world.configure(fallback={"email": [gone, full, TEAM]})
    port = settings.EMAIL_PORT
    settings.EMAIL_PORT = NOBODY_HOME.number
    world.alert(world.orders)
    assert world.actions("email.") == ["email.delay"]
    assert [checkup.status for checkup in examine(load_policy().routing, settings)] == ["down"]
    settings.EMAIL_PORT = port
    mailbox.refusals = {gone: "550 No such user", full: "452 Mailbox full"}
    assert [checkup.status for checkup in examine(load_policy().routing, settings)] == ["ok"]
    world.end_pauses()
    world.settle()
    assert mailbox.recipients == [TEAM]
    assert [entry.after["to"] for entry in world.audited("email.fail")] == [gone]
    mailbox.refusals.clear()
    world.settle()
    assert mailbox.recipients == [TEAM, full]


@pytest.mark.slow
def test_a_server_that_is_slow_to_accept_gets_one_copy_and_other_channels_get_a_turn(world, mailbox, settings):
    settings.EMAIL_TIMEOUT = 1
    mailbox.seconds_to_accept = 1.5
    world.alert(world.orders)
    assert Cursor.objects.filter(name="pause:email").exists()
    world.end_pauses()
    world.settle()
    assert mailbox.recipients == [TEAM]
    assert world.actions("email.") == ["email.send"]


@pytest.mark.slow
def test_a_server_that_never_confirms_gets_two_copies_for_each_address_and_no_more(world, mailbox):
    world.configure(fallback={"email": [TEAM, LEAD]})
    mailbox.hangs_up = True
    world.alert(world.orders)
    for _ in range(5):
        world.end_pauses()
        world.settle()
    assert sorted(mailbox.recipients) == [LEAD, LEAD, TEAM, TEAM]
    assert ["may have arrived" in entry.after["reason"] for entry in world.audited("email.fail")] == [True, True]


def test_an_outage_is_one_mail_and_its_end_another(world, mailbox):
    world.desk.catalog.stop()
    world.alert(world.orders, settle=False)
    world.desk.work()
    world.settle()
    world.desk.catalog.start()
    WATCH_OUTAGE.enqueue("catalog")
    world.settle()
    assert sorted(line[:8] for line in mailbox.openings()) == ["DataHub ", "Headwate", "Incident"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (False, False, False)),
        ({"EMAIL_HOST": "mail", "EMAIL_HOST_USER": "me"}, (True, True, False)),
        ({"EMAIL_HOST": "mail", "EMAIL_PORT": "465", "EMAIL_HOST_USER": "me"}, (True, False, True)),
        ({"EMAIL_HOST": "mail", "EMAIL_PORT": "587", "EMAIL_USE_TLS": "False"}, (True, False, False)),
    ],
)
def test_the_environment_turns_email_on_and_a_login_is_encrypted_by_default(monkeypatch, given, expected):
    for name in ("EMAIL_HOST", "EMAIL_PORT", "EMAIL_HOST_USER", "EMAIL_USE_TLS", "EMAIL_USE_SSL"):
        monkeypatch.setenv(name, given.get(name, ""))
    read = runpy.run_path(str(ROOT / "headwater" / "settings.py"))
    assert (read["HEADWATER_EMAIL"], read["EMAIL_USE_TLS"], read["EMAIL_USE_SSL"]) == expected

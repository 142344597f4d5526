"""Sending a topic's letters, in order, each once to each address."""

import smtplib
import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.models import AuditEntry
from approvals.work import NotYet, describe_error
from incidents.integrations.email.events import EMAIL_DELAY, EMAIL_FAIL, EMAIL_SEND
from incidents.integrations.email.messages.letters import (
    write_incident_letters,
    write_notice_letter,
    write_outage_letters,
)
from incidents.integrations.email.messages.smtp import Unconfirmed
from incidents.models import Incident, Outage, outages
from incidents.models.mail import Letter
from incidents.notifications.services import notices
from incidents.notifications.services.pauses import (
    MAX_PAUSE,
    TURN_SECONDS,
    pause,
    paused,
    record_failure,
    resume,
    retry_later,
)
from incidents.policy import load_policy
from lineage.core.errors import InvalidInput

SYSTEM = Actor.system()
SERVER = "email"
GIVE_UP_AFTER = timedelta(days=1)


def tell(lease: Lease) -> None:
    try:
        policy = load_policy().routing
    except InvalidInput as error:
        raise NotYet(str(error), MAX_PAUSE) from None
    number = int(lease.key.rpartition(":")[2])
    with lease.commit():
        if lease.key.startswith(outages.KEY_PREFIX):
            write_outage_letters(policy, Outage.objects.get(pk=number))
        elif lease.key.startswith(notices.KEY_PREFIX):
            write_notice_letter(policy, lease.key)
        elif incident := Incident.objects.filter(pk=number).first():
            write_incident_letters(policy, incident)
    if wait := _send_waiting_letters(lease):
        retry_later(lease, wait)


def _send_waiting_letters(lease: Lease) -> NotYet | None:
    letters = Letter.objects.filter(topic=lease.key).order_by("pk")
    turn_ends = time.monotonic() + TURN_SECONDS
    wait = None
    deferred = set()
    for letter in letters.exclude(waiting=[]):
        thread = list(letters.filter(pk__lt=letter.pk).values_list("message_id", flat=True))
        for recipient in [address for address in letter.waiting if address not in deferred]:
            if time.monotonic() > turn_ends:
                return NotYet("Other messages have their turn.", timedelta(seconds=1))
            if down := paused(SERVER):
                return down
            if later := _deliver(lease, letter, recipient, thread):
                wait = later
                deferred.add(recipient)
    return wait


def _deliver(lease: Lease, letter: Letter, recipient: str, thread: list[str]) -> NotYet | None:
    """None if this letter is not to be sent to this address again."""
    started = time.monotonic()
    try:
        _send(letter, recipient, thread)
    except Unconfirmed as error:
        return _handle_unconfirmed(lease, letter, recipient, error)
    except (OSError, ValueError) as error:
        return _handle_failure(lease, letter, recipient, error)
    seconds = time.monotonic() - started
    _finish_recipient(lease, letter, recipient, EMAIL_SEND, summary=letter.body.partition("\n")[0])
    if seconds > settings.EMAIL_TIMEOUT:
        # Otherwise a queue of slow mail would keep the worker from pages and the sweep.
        pause(SERVER, "The mail server is slow.", min(timedelta(seconds=seconds), MAX_PAUSE))
    else:
        resume(SERVER)
    return None


def _send(letter: Letter, recipient: str, thread: list[str]) -> None:
    """To one address at a time, since Django does not say which of several were refused."""
    headers = {"Message-ID": letter.message_id, "To": ", ".join(letter.to), "Auto-Submitted": "auto-generated"}
    if thread:
        headers |= {"In-Reply-To": thread[-1], "References": " ".join(dict.fromkeys([thread[0], *thread[-5:]]))}
    connection = get_connection()
    try:
        connection.open()
        EmailMessage(letter.subject, letter.body, to=[recipient], headers=headers, connection=connection).send()
    finally:
        # A server that hangs up on QUIT has taken the message all the same.
        with suppress(OSError):
            connection.close()


def _handle_unconfirmed(lease: Lease, letter: Letter, recipient: str, error: Unconfirmed) -> NotYet | None:
    """Each attempt may have delivered a copy, so there is only one more."""
    subject = f"letter:{letter.pk}"
    reason = f"The server did not confirm the mail to {recipient}, which may have arrived. {describe_error(error)}"
    wait = pause(SERVER, describe_error(error), MAX_PAUSE)
    delays = AuditEntry.objects.filter(topic=letter.topic, subject=subject, action=EMAIL_DELAY)
    if any((entry.after or {}).get("unconfirmed") == recipient for entry in delays):
        _finish_recipient(lease, letter, recipient, EMAIL_FAIL, reason=reason)
        return None
    with lease.commit():
        after = {"reason": reason, "unconfirmed": recipient}
        audit.record(SYSTEM, EMAIL_DELAY, subject, topic=letter.topic, after=after)
    return NotYet(reason, wait)


def _handle_failure(lease: Lease, letter: Letter, recipient: str, error: Exception) -> NotYet | None:
    """None if this letter will never reach this address."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code: int | None = min(code for code, _ in error.recipients.values())
    else:
        code = error.smtp_code if isinstance(error, smtplib.SMTPDataError) else None
    reason = f"Could not mail {recipient}. {describe_error(error)}"
    if isinstance(error, ValueError) or (code or 0) >= 500 or timezone.now() - letter.created_at > GIVE_UP_AFTER:
        _finish_recipient(lease, letter, recipient, EMAIL_FAIL, reason=reason)
        return None
    with lease.commit():
        if not letter.error:
            audit.record(SYSTEM, EMAIL_DELAY, f"letter:{letter.pk}", topic=letter.topic, after={"reason": reason})
        letter.error = reason
        letter.save(update_fields=["error"])
    # A full mailbox says nothing about the server.
    return NotYet(reason, MAX_PAUSE if code else pause(SERVER, describe_error(error)))


def _finish_recipient(lease: Lease, letter: Letter, recipient: str, action: str, **after: str) -> None:
    with lease.commit():
        letter.waiting.remove(recipient)
        letter.save(update_fields=["waiting"])
        audit.record(SYSTEM, action, f"letter:{letter.pk}", topic=letter.topic, after={**after, "to": recipient})


def give_up(topic: str, reason: str) -> None:
    record_failure(EMAIL_FAIL, topic, reason)

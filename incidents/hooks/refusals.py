"""Auditing requests whose signature is refused. Anyone can send those, so they must not fill the log."""

from datetime import timedelta

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor, Channel
from approvals.errors import NotSignedIn
from approvals.locks import lock
from approvals.models import AuditEntry

MIN_TIME_BETWEEN_ENTRIES = timedelta(hours=1)


def audit_bad_signature(channel: Channel, reason: str) -> None:
    """Nothing that the sender wrote may be in `reason`."""
    action = f"{channel}.signature"
    if _is_due(action):
        with audit.atomic():
            lock(action)
            if _is_due(action):
                audit.refuse(Actor(name=str(channel), channel=channel), action, action, NotSignedIn(reason))


def _is_due(action: str) -> bool:
    """Whether enough time has passed since the last such entry, and something else has been logged since."""
    last = AuditEntry.objects.filter(topic=action).order_by("-id").first()
    if last is None:
        return True
    others = AuditEntry.objects.filter(id__gt=last.id).exclude(topic__endswith=".signature")
    return last.at < timezone.now() - MIN_TIME_BETWEEN_ENTRIES and others.exists()

"""Which PagerDuty user is which of ours. Only the person can say, and must show that they hold both accounts."""

import secrets
from datetime import timedelta

from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor, Channel
from approvals.errors import Conflict, Forbidden
from approvals.locks import lock
from approvals.models import User
from approvals.roles import ANY_ROLE
from approvals.signing import hash_secret
from incidents.integrations.pagerduty.events import PAGERDUTY_LINK, PAGERDUTY_UNLINK
from incidents.models.pagerduty import PagerDutyLink

LIFETIME = timedelta(minutes=15)


@audit.atomic()
def begin_link(actor: Actor) -> str:
    """Returns the code to write in a note."""
    user = _require_signed_in_user(actor, PAGERDUTY_LINK)
    code = secrets.token_hex(16)
    if PagerDutyLink.objects.filter(user=user, confirmed=True).exists():
        raise Conflict("You are linked already. Unlink first.")
    fields = {"code_hash": hash_secret(code), "asked_at": timezone.now(), "remote_id": "", "remote_name": ""}
    PagerDutyLink.objects.update_or_create(fields, user=user)
    return code


def claim_link(code: str, remote_id: str, remote_name: str) -> bool:
    """Others can read a note, so this links nothing until the user has seen who wrote it."""
    waiting = PagerDutyLink.objects.filter(code_hash=hash_secret(code), asked_at__gt=timezone.now() - LIFETIME)
    return bool(waiting.update(code_hash="", remote_id=remote_id, remote_name=remote_name))


@audit.atomic()
def confirm_link(actor: Actor, remote_id: str) -> None:
    user = _require_signed_in_user(actor, PAGERDUTY_LINK)
    link = PagerDutyLink.objects.filter(user=user, remote_id=remote_id, confirmed=False).exclude(remote_id="").first()
    if link is None:
        raise audit.refuse(actor, PAGERDUTY_LINK, user.key, Conflict("No note from that user has your code."))
    if linked_user(remote_id):
        error = Conflict("That PagerDuty user is linked to another account, which must unlink first.")
        raise audit.refuse(actor, PAGERDUTY_LINK, user.key, error)
    link.confirmed = True
    link.save()
    audit.record(actor, PAGERDUTY_LINK, user.key, after={"id": remote_id, "name": link.remote_name})


@audit.atomic()
def unlink(actor: Actor) -> None:
    user = _require_signed_in_user(actor, PAGERDUTY_UNLINK)
    for link in PagerDutyLink.objects.filter(user=user):
        if link.confirmed:
            audit.record(actor, PAGERDUTY_UNLINK, user.key, before={"id": link.remote_id, "name": link.remote_name})
        link.delete()


def linked_user(remote_id: str) -> User | None:
    link = PagerDutyLink.objects.filter(remote_id=remote_id, confirmed=True).select_related("user").first()
    return link.user if link else None


def _require_signed_in_user(actor: Actor, action: str) -> User:
    require(actor, ANY_ROLE, action, "users")
    # Otherwise a token that may not approve could link a PagerDuty user, and approve through that.
    if actor.user is None or actor.token or actor.channel != Channel.WEB:
        raise audit.refuse(actor, action, "users", Forbidden("Sign in to Headwater's pages to do this."))
    lock("pagerduty links")
    return actor.user

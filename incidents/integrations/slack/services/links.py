"""Linking a Slack account to a user. It needs both a secret link that only that account saw, and the user's session."""

import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor, Channel
from approvals.canonical import storable_text
from approvals.errors import Conflict, Forbidden, NotFound
from approvals.models import User
from approvals.signing import hash_secret
from incidents.integrations.slack.events import SLACK_LINK, SLACK_UNLINK
from incidents.models.slack import SlackLink, SlackOffer

OFFER_MINUTES = 15
NO_OFFER = "This link is used, expired or wrong. Type /headwater link in Slack for a new one."


def linked_actor(team: str, member: str) -> Actor | None:
    link = SlackLink.objects.select_related("user").filter(team=team, member=member).first()
    return Actor.of_user(link.user, Channel.SLACK) if link else None


def links_of(actor: Actor) -> QuerySet[SlackLink]:
    return SlackLink.objects.filter(user=_require_user(actor)).order_by("pk")


def offer_link(team: str, member: str, *, name: str, workspace: str) -> str:
    """The secret of a new offer, which replaces the account's last. Only its hash is kept."""
    secret = secrets.token_urlsafe(32)
    now = timezone.now()
    SlackOffer.objects.filter(expires_at__lte=now).delete()
    fields = {"name": storable_text(name), "workspace": storable_text(workspace), "secret_hash": hash_secret(secret)}
    expires_at = now + timedelta(minutes=OFFER_MINUTES)
    SlackOffer.objects.update_or_create({**fields, "expires_at": expires_at}, team=team, member=member)
    return secret


def find_offer(secret: str) -> SlackOffer:
    if offer := _unexpired_offers(secret).first():
        return offer
    raise NotFound(NO_OFFER)


@audit.atomic()
def confirm_link(actor: Actor, secret: str) -> SlackLink:
    user = _require_user(actor)
    offer = _unexpired_offers(secret).select_for_update().first()
    if offer is None:
        raise audit.refuse(actor, SLACK_LINK, user.key, NotFound(NO_OFFER))
    fields = {"user": user, "name": offer.name, "workspace": offer.workspace}
    link, created = SlackLink.objects.get_or_create(fields, team=offer.team, member=offer.member)
    if not created:
        error = Conflict("That Slack account is linked already. Type /headwater unlink in Slack first.")
        raise audit.refuse(actor, SLACK_LINK, user.key, error)
    offer.delete()
    audit.record(actor, SLACK_LINK, user.key, after=_audit_fields(link))
    return link


@audit.atomic()
def unlink(actor: Actor, team: str, member: str) -> SlackLink:
    """Removes one of the actor's own links."""
    link = links_of(actor).select_for_update().filter(team=team, member=member).first()
    if link is None:
        raise NotFound("That Slack account is not linked to you.")
    link.delete()
    audit.record(actor, SLACK_UNLINK, _require_user(actor).key, before=_audit_fields(link))
    return link


def _unexpired_offers(secret: str) -> QuerySet[SlackOffer]:
    return SlackOffer.objects.filter(secret_hash=hash_secret(secret), expires_at__gt=timezone.now())


def _require_user(actor: Actor) -> User:
    if actor.user is None or actor.token:
        raise Forbidden("Only a person who is signed in has Slack accounts.")
    return actor.user


def _audit_fields(link: SlackLink) -> dict[str, str]:
    return {"team": link.team, "member": link.member, "summary": f"{link.name} in {link.workspace}"}

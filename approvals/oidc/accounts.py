"""The accounts behind a provider's people, and the roles that their groups give them."""

import re

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor, Channel
from approvals.errors import Conflict, Forbidden, Invalid
from approvals.locks import lock
from approvals.models import Identity, RoleGrant, User
from approvals.oidc.claims import Person
from approvals.oidc.settings import PREFIX, OidcSettings
from approvals.people import RESERVED_NAMES, create_user, locked_user
from approvals.roles import Role

SYSTEM = Actor.system(Channel.WEB)
GROUP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@audit.atomic()
def admit(oidc: OidcSettings, person: Person, *, linking: User | None = None) -> User:
    """Their account, with its roles brought up to date. It is found by issuer and subject, and by nothing else."""
    lock("users")
    if linking:
        _link(Actor.of_user(linking), linking, person.issuer, person.subject)
    linked = User.objects.filter(identity__issuer=person.issuer, identity__subject=person.subject).first()
    user = locked_user(linked or _create_account(oidc, person))
    if not user.is_active:
        raise Forbidden(f"The account {user.username} is deactivated. Ask an admin to reactivate it.")
    Identity.objects.filter(user=user).update(confirmed_at=timezone.now())
    if (email := _valid_email(person)) and email != user.email:
        audit.record(SYSTEM, "user.email", user.key, before={"email": user.email}, after={"email": email})
        user.email = email
        user.save(update_fields=["email"])
    groups = sorted(oidc.roles.keys() & set(person.groups or ()))
    _sync_group_roles(SYSTEM, user, oidc.roles_for(groups), f"Mapped groups at sign-in: {', '.join(groups) or 'none'}.")
    return user


@audit.atomic()
def link(actor: Actor, user: User, subject: str) -> None:
    """For an operator. An admin who could link an approver's account could approve as them."""
    if not actor.is_system:
        raise audit.refuse(actor, "user.link", user.key, Forbidden("Only its owner or an operator links an account."))
    if settings.HEADWATER_OIDC is None:
        raise Invalid(f"Set {PREFIX}ISSUER first.")
    if not (0 < len(subject) <= 255 and subject.isprintable()):
        raise Invalid("A subject is 1 to 255 printable characters.")
    lock("users")
    _link(actor, user, settings.HEADWATER_OIDC.issuer, subject)


@audit.atomic()
def unlink(actor: Actor, user: User) -> None:
    require(actor, Role.ADMIN, "user.unlink", user.key)
    lock("users")
    if identity := Identity.objects.filter(user=user).first():
        audit.record(actor, "user.unlink", user.key, before={"issuer": identity.issuer, "subject": identity.subject})
        identity.delete()
        _sync_group_roles(actor, locked_user(user), frozenset(), "The account was unlinked.")


def lapse_roles() -> None:
    """Revokes the group roles of people who have not signed in lately.

    Someone who has left never signs in again, so their tokens and Slack clicks would otherwise keep those roles.
    """
    since = timezone.now() - settings.HEADWATER_OIDC_ROLE_LIFETIME
    absent = User.objects.filter(grants__from_groups=True, identity__confirmed_at__lt=since).distinct()
    for user in absent:
        with audit.atomic():
            locked = locked_user(user)
            if absent.filter(pk=user.pk).exists():
                _sync_group_roles(
                    Actor.system(), locked, frozenset(), f"No sign-in since {since:%Y-%m-%d} confirmed the groups."
                )


def _create_account(oidc: OidcSettings, person: Person) -> User:
    email = _valid_email(person)
    same_person = Q(username__iexact=User.normalize_username(person.name))
    if email:
        same_person |= Q(email__iexact=email)
    # A match is neither linked nor given a second account, with which one person could approve their own plan.
    if person.name.lower() in RESERVED_NAMES or User.objects.filter(same_person).exists():
        raise Conflict(
            "Your name or email address is taken by an account here that is not linked to you. If it is yours, sign in "
            "with its password and link it on your account page. Or ask whoever runs this server to link an account "
            f"to your subject, `{person.subject}`."
        )
    if not oidc.roles_for(person.groups or ()):
        raise Forbidden(_why_no_role(oidc, person))
    user = create_user(SYSTEM, person.name, None, email=email)
    _link(SYSTEM, user, person.issuer, person.subject)
    return user


def _why_no_role(oidc: OidcSettings, person: Person) -> str:
    if person.groups is None:
        return (
            f"The provider sent no `{oidc.groups_claim}` claim, so you have no role here. Ask to join a group that has "
            f"one; if you are in one, {PREFIX}GROUPS_CLAIM or {PREFIX}SCOPES needs correcting."
        )
    if any(map(GROUP_ID.fullmatch, person.groups)) and not any(map(GROUP_ID.fullmatch, oidc.roles)):
        return (
            f"The provider sent group ids, as Microsoft Entra ID does, but {PREFIX}ROLES lists only names. "
            "Ask whoever runs this server to list each group's object id there."
        )
    return f"None of your groups has a role here. Ask to join one that {PREFIX}ROLES lists."


def _link(actor: Actor, user: User, issuer: str, subject: str) -> None:
    if Identity.objects.filter(issuer=issuer, subject=subject).exclude(user=user).exists():
        raise Conflict("That identity at the provider is linked to another account here.")
    before = Identity.objects.filter(user=user).values("issuer", "subject").first()
    after = {"issuer": issuer, "subject": subject}
    if before != after:
        Identity.objects.update_or_create(user=user, defaults=after)
        audit.record(actor, "user.link", user.key, before=before, after=after)
        # A password would be a way round the provider. Changing it also ends the account's other sessions.
        user.set_unusable_password()
        user.save(update_fields=["password"])


def _sync_group_roles(actor: Actor, user: User, wanted: frozenset[Role], reason: str) -> None:
    """For a locked user. A role granted by hand stays, whatever the groups say."""
    held = user.roles
    from_groups = {Role(grant.role) for grant in user.grants.filter(from_groups=True)}
    to_grant = wanted - held
    to_revoke = from_groups - wanted
    for role in sorted(to_grant | to_revoke):
        before = held
        if role in to_grant:
            RoleGrant.objects.create(user=user, role=role, from_groups=True)
            held = held | {role}
            action = "role.grant"
        else:
            user.grants.filter(role=role).delete()
            held = held - {role}
            action = "role.revoke"
        audit.record(actor, action, user.key, before={"roles": before}, after={"roles": held, "reason": reason})


def _valid_email(person: Person) -> str:
    try:
        validate_email(person.email)
    except ValidationError:
        return ""
    return person.email if len(person.email) <= 254 else ""

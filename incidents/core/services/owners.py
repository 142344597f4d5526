"""Which of DataHub's owners a person is. This decides what their home page shows first, and nothing else."""

from collections.abc import Collection

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.canonical import storable_text
from approvals.errors import Forbidden, Invalid
from approvals.locks import lock
from approvals.models import User
from approvals.roles import ANY_ROLE
from incidents.core.events import USER_OWNERS
from incidents.models import Hold, Incident, OwnerChoice
from incidents.models.gate import GatedModel
from incidents.models.trust import TrustAsset

PERSON = "urn:li:corpuser:"
TEAM = "urn:li:corpGroup:"
MAX_CHOSEN = 100
MAX_URN_LENGTH = 500
# How many of each table's newest rows are read for owners to offer.
MAX_ROWS_SEARCHED = 2000


def matched_owners(user: User) -> list[str]:
    """Ingestion names a person by login, by email, or by the email's first part."""
    urns = []
    for name in (user.username, user.email, user.email.partition("@")[0]):
        if name:
            urns += [PERSON + name, PERSON + name.lower()]
    return list(dict.fromkeys(urns))


def chosen_owners(user: User) -> list[str]:
    return OwnerChoice.objects.filter(user=user).values_list("owners", flat=True).first() or []


def seen_owners() -> set[str]:
    """The owners that recent incidents, holds, trust grades and gated models name."""
    urns: set[str] = set()
    for table in (Incident.objects, Hold.objects, TrustAsset.objects, GatedModel.objects):
        for owners in table.order_by("-pk").values_list("owners", flat=True)[:MAX_ROWS_SEARCHED]:
            urns.update(owners)
    return {urn for urn in urns if _is_owner(urn)}


@audit.atomic()
def choose_owners(actor: Actor, owners: Collection[str]) -> None:
    """Replaces the actor's own choice."""
    require(actor, ANY_ROLE, USER_OWNERS, "users")
    if actor.user is None:
        raise audit.refuse(actor, USER_OWNERS, "users", Forbidden("Only a person can choose owners."))
    chosen = sorted({storable_text(owner.strip()) for owner in owners})
    if len(chosen) > MAX_CHOSEN:
        raise Invalid(f"Choose at most {MAX_CHOSEN} owners; these are {len(chosen):,}.")
    for owner in chosen:
        if not _is_owner(owner):
            raise Invalid(f"“{owner[:80]}” is not an owner's URN, such as {TEAM}finance or {PERSON}ana.")
    lock(f"owners:{actor.user.pk}")
    before = chosen_owners(actor.user)
    if before != chosen:
        OwnerChoice.objects.update_or_create({"owners": chosen}, user=actor.user)
        audit.record(actor, USER_OWNERS, actor.user.key, before={"owners": before}, after={"owners": chosen})


def _is_owner(urn: str) -> bool:
    return (
        urn.startswith((PERSON, TEAM))
        and urn not in (PERSON, TEAM)
        and len(urn) <= MAX_URN_LENGTH
        and urn.isprintable()
    )

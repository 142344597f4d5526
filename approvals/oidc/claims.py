"""What a provider's checked claims say of a person."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from approvals.canonical import storable_text
from approvals.errors import Forbidden
from approvals.oidc.settings import PREFIX


class Person(Struct, frozen=True, kw_only=True):
    issuer: str
    subject: str
    # For a new account.
    name: str
    # Empty if the provider says that it is not verified.
    email: str
    # None if the provider sent no such claim.
    groups: tuple[str, ...] | None


def read_person(claims: Mapping[str, Any], groups_claim: str) -> Person:
    subject = claims["sub"]
    if not (isinstance(subject, str) and 0 < len(subject) <= 255 and subject.isprintable()):
        raise Forbidden("The provider's `sub` claim must be 1 to 255 printable characters.")
    groups = _read_groups(claims, groups_claim)
    name = storable_text(str(claims.get("preferred_username") or ""))
    is_unverified = str(claims.get("email_verified")).lower() == "false"
    email = "" if is_unverified else storable_text(str(claims.get("email") or ""))
    return Person(
        issuer=claims["iss"],
        subject=subject,
        name=re.sub(r"[^\w.@+-]+", "-", name or email or subject)[:150],
        email=email,
        groups=groups,
    )


def _read_groups(claims: Mapping[str, Any], groups_claim: str) -> tuple[str, ...] | None:
    groups = find_groups(claims, groups_claim)
    # Microsoft Entra ID sends a pointer in place of a long list. That does not mean no groups.
    if groups is None and groups_claim in (claims.get("_claim_names") or ()):
        raise Forbidden(
            "You are in too many groups for the provider to list. Have it send only those assigned to Headwater."
        )
    if groups is None:
        return None
    if isinstance(groups, str):
        return (groups,)
    if not isinstance(groups, list | dict):
        raise Forbidden(f"The `{groups_claim}` claim is not a list of names. Check {PREFIX}GROUPS_CLAIM.")
    return tuple(map(str, groups))


def find_groups(claims: Mapping[str, Any], name: str) -> Any:
    """A claim of exactly that name, which may be a URL; else a path, such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value

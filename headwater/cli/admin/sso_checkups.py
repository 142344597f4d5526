"""Single sign-on, for `headwater doctor`. It signs nobody in."""

from collections.abc import Iterator

from approvals.errors import Invalid, Unavailable
from approvals.oidc.settings import CALLBACK, PREFIX, read_oidc_settings
from lineage.core.checkup import Checkup

NAME = "single sign-on"


def examine() -> Iterator[Checkup]:
    """Nothing, unless it is configured."""
    try:
        if not (oidc := read_oidc_settings()):
            return
        from approvals.oidc import provider

        methods = provider.discover(oidc.issuer).get("code_challenge_methods_supported") or ()
        keys = provider.count_keys(oidc)
    except (Invalid, Unavailable) as error:
        yield Checkup(NAME, "problem" if isinstance(error, Invalid) else "down", str(error))
        return
    if keys:
        yield Checkup(NAME, "ok", f"{oidc.issuer} answers; it must allow the redirect to HEADWATER_URL{CALLBACK}")
    else:
        yield Checkup(NAME, "problem", f"{oidc.issuer} publishes no signing key.", "Set it to sign with RS256.")
    if not oidc.roles:
        yield Checkup(NAME, "note", "no group has a role, so only linked accounts get in", f"Set {PREFIX}ROLES.")
    if "S256" not in methods:
        yield Checkup(NAME, "note", "the provider does not say that it checks PKCE")

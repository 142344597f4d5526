"""The provider's side of a sign-in, through authlib. It is heavy, so import this module only where it is used."""

import functools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.requests_client import OAuth2Session

from approvals.errors import Forbidden, Unavailable
from approvals.oidc.claims import Person, find_groups, read_person
from approvals.oidc.settings import PREFIX, OidcSettings, is_safe_address
from outbound import transport

TIMEOUT_SECONDS = 15
CLOCK_SKEW_SECONDS = 60
DISCOVERY_CACHE_SECONDS = 300
ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Neither `none`, nor HMAC, whose key would be a published one.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519")
ADVICE = {
    "invalid_client": f"Check {PREFIX}CLIENT_ID and {PREFIX}CLIENT_SECRET.",
    "unauthorized_client": f"Allow the client the authorization code grant, and check {PREFIX}CLIENT_SECRET.",
    "invalid_scope": f"Check {PREFIX}SCOPES.",
    "access_denied": "If you did not cancel, ask to be assigned to Headwater there.",
}


class _Session(OAuth2Session):
    def send(self, request: transport.PreparedRequest, **_options: Any) -> transport.Response:
        """authlib builds and signs each request, and our transport sends it."""
        assert request.method
        assert request.url
        return transport.request(
            request.method,
            request.url,
            headers=request.headers,
            data=request.body,
            timeout=TIMEOUT_SECONDS,
            follow_redirects=True,
        )


class _Client(OAuth2Mixin[transport.Response], OpenIDMixin, BaseApp[transport.Response]):
    client_cls = _Session


def begin(settings: OidcSettings, callback: str) -> dict[str, str]:
    """The `url` to send the browser to, and the `state`, `nonce` and `code_verifier` to keep until it returns."""
    return _client(settings).create_authorization_url(callback)


def identify(settings: OidcSettings, callback: str, code: str, attempt: Mapping[str, Any]) -> Person:
    """Redeems the code. Raises Forbidden unless the ID token is this provider's, for us and this attempt, and fresh."""
    client = _client(settings)
    with _explaining_errors("token endpoint"):
        token = client.fetch_access_token(
            callback, grant_type="authorization_code", code=code, code_verifier=attempt["code_verifier"]
        )
    if not isinstance(token.get("id_token"), str):
        raise Forbidden("The provider sent no ID token. Allow the client the openid scope.")
    with _explaining_errors("signing keys"):
        claims = dict(client.parse_id_token(token, attempt["nonce"], leeway=CLOCK_SKEW_SECONDS) or {})
    # Some providers keep groups or names out of the ID token.
    lacks_groups = find_groups(claims, settings.groups_claim) is None
    lacks_name = "email" not in claims and "preferred_username" not in claims
    if (lacks_groups or lacks_name) and is_safe_address(client.server_metadata.get("userinfo_endpoint")):
        with _explaining_errors("user info endpoint"):
            claims = {**client.userinfo(token={**token, "userinfo": claims}), **claims}
    return read_person(claims, settings.groups_claim)


def refusal(error: str, description: str = "") -> Forbidden:
    reason = f"{error[:100]} ({description[:300]})" if description else error[:100]
    return Forbidden(f"The provider refused the sign-in: {reason}. {ADVICE.get(error, 'Try again.')}")


def discover(issuer: str) -> dict[str, Any]:
    address = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    with _explaining_errors(f"discovery document at {address}"):
        response = transport.request("GET", address, timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
        metadata = dict(response.json())
        offered = metadata.get("id_token_signing_alg_values_supported") or ["RS256"]
        usable = [name for name in ALGORITHMS if name in offered]
    if metadata.get("issuer") != issuer:
        raise Unavailable(
            f"The provider calls itself {metadata.get('issuer')!r:.200}. {PREFIX}ISSUER must match exactly."
        )
    if unsafe := [name for name in ENDPOINTS if not is_safe_address(metadata.get(name))]:
        raise Unavailable(f"{address} gives no https address for {' or '.join(unsafe)}.")
    if not usable:
        raise Unavailable("The provider signs ID tokens with no public-key algorithm. Set it to use RS256.")
    return metadata | {"id_token_signing_alg_values_supported": usable}


def count_keys(settings: OidcSettings) -> int:
    with _explaining_errors("signing keys"):
        return len(_client(settings).fetch_jwk_set()["keys"])


@functools.lru_cache(maxsize=1)
def _cached_discovery(issuer: str, _period: int) -> dict[str, Any]:
    """Anyone can begin a sign-in, and must not be able to flood the provider through us."""
    return discover(issuer)


def _client(settings: OidcSettings) -> _Client:
    """A new one each time, so that it reads the keys afresh and a withdrawn one stops working at once."""
    metadata = _cached_discovery(settings.issuer, int(time.monotonic() // DISCOVERY_CACHE_SECONDS))
    options = {
        "scope": settings.scopes,
        "code_challenge_method": "S256",
        "token_endpoint_auth_method": _auth_method(settings, metadata),
    }
    client = _Client(
        FrameworkIntegration("oidc"),
        client_id=settings.client_id,
        client_secret=settings.client_secret or None,
        client_kwargs=options,
    )
    client.server_metadata.update(metadata)
    return client


def _auth_method(settings: OidcSettings, metadata: Mapping[str, Any]) -> str:
    if not settings.client_secret:
        return "none"
    supported = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    return "client_secret_basic" if "client_secret_basic" in supported else "client_secret_post"


@contextmanager
def _explaining_errors(what: str) -> Iterator[None]:
    try:
        yield
    except InvalidIDTokenError as error:
        why = f"{error.error}: {error.description}" if error.description else error.error
        raise Forbidden(
            f"The provider's ID token was refused ({why:.200}). "
            f"If it happens again, check {PREFIX}ISSUER, {PREFIX}CLIENT_ID and this server's clock."
        ) from None
    except AuthlibBaseError as error:
        raise refusal(str(error.error), str(error.description or "")) from None
    except (transport.RequestFailed, transport.HTTPError, ValueError, TypeError, KeyError) as error:
        raise Unavailable(f"The provider's {what} {_describe_failure(error)}.") from None


def _describe_failure(error: Exception) -> str:
    if isinstance(error, transport.RequestFailed):
        if error.reason is transport.Reason.TLS:
            return "has a certificate that is not trusted. For a private authority, set REQUESTS_CA_BUNDLE"
        if error.retry_may_help:
            return f"does not answer. Try again, or check {PREFIX}ISSUER and this server's network access to it"
    if isinstance(error, transport.HTTPError) and error.response is not None:
        return f"answered HTTP {error.response.status_code}. Try again, or check {PREFIX}ISSUER"
    return f"is not what OpenID Connect prescribes. Check {PREFIX}ISSUER"

"""Signatures under a key that the database never sees, and the hashes under which secrets are stored."""

import hashlib
import hmac

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from approvals.canonical import canonical


class KeyMissing(ImproperlyConfigured):
    code = "invalid"


def sign(purpose: str, value: object) -> str:
    """`purpose` keeps a signature made for one use from passing in another."""
    key: str = settings.HEADWATER_AUDIT_KEY
    if not key.strip():
        raise KeyMissing("HEADWATER_AUDIT_KEY is not set, and the audit log is neither written nor checked without it.")
    return hmac.new(key.encode("utf-8", "surrogateescape"), canonical([purpose, value]), "sha256").hexdigest()


def key_id() -> str:
    """Names the key without revealing it, to tell a wrong key from an altered entry."""
    return sign("key id", None)[:12]


def hash_secret(secret: str) -> str:
    """For random 256-bit secrets, which need neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode("utf-8", "backslashreplace")).hexdigest()

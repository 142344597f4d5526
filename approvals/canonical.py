"""JSON that reads back from Postgres exactly as it was written, so that a hash over it holds."""

import hashlib
import json
import math
from typing import Any

import msgspec


def storable_text(text: str) -> str:
    """Postgres refuses NUL and lone surrogates, so they are spelled out as escapes."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def storable(value: object) -> Any:
    """Plain JSON values. Structs, enums, sets and times are converted as msgspec does."""
    return _as_postgres_stores_it(msgspec.to_builtins(value, str_keys=True, order="deterministic"))


def canonical(value: object) -> bytes:
    """A `storable` value as JSON, always the same bytes for the same value."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(*parts: str) -> str:
    """SHA-256 of the texts. It must never change: digests are stored, and are in URNs that we have written."""
    return hashlib.sha256("\n".join(parts).encode(errors="backslashreplace")).hexdigest()


def _as_postgres_stores_it(value: object) -> object:
    match value:
        case str():
            return storable_text(value)
        case dict():
            return {storable_text(key): _as_postgres_stores_it(item) for key, item in value.items()}
        case list() | tuple():
            return [_as_postgres_stores_it(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case float():
            # jsonb has no negative zero, and prints 1e+16 in full, which then parses as an integer.
            return int(value) if abs(value) >= 1e16 else value + 0.0
    return value

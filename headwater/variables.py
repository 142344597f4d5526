"""Environment variables as typed values. An empty variable counts as unset."""

import os
from datetime import timedelta
from typing import Any
from urllib.parse import SplitResult, urlsplit

import dj_database_url

YEAR_SECONDS = 365 * 24 * 3600
# For libpq. Left to the kernel, a query to a host that has gone silent would wait for up to two hours.
CONNECTION_LIMITS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


class BadSetting(Exception):
    code = "invalid"


def count(name: str, default: int, *, least: int = 1) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise BadSetting(f"{name} must be a whole number, at least {least}; it is {text!r}.")
    return int(text)


def flag(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    return text not in ("0", "false", "no", "off") if text else default


def seconds(name: str, default: float) -> timedelta:
    text = os.environ.get(name, "").strip() or str(default)
    try:
        if 0 < float(text) <= YEAR_SECONDS:
            return timedelta(seconds=float(text))
    except ValueError:
        pass
    raise BadSetting(f"{name} must be a number of seconds, above 0 and at most a year; it is {text!r}.")


def public_url(name: str, default: str) -> SplitResult:
    """Scheme, host and port alone, since the site is served from the root of its host."""
    text = os.environ.get(name, "").strip() or default
    try:
        url = urlsplit(text.rstrip("/").lower())
        if _is_bare_origin(url):
            return url
    except ValueError:
        pass
    raise BadSetting(f"{name} must look like https://headwater.example.com or {default}, with no path or login.")


def _is_bare_origin(url: SplitResult) -> bool:
    """Raises ValueError for an invalid port."""
    if url.path or url.query or url.fragment or url.username or url.password:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0


def database(name: str) -> dict[str, Any]:
    """Django's entry for a Postgres URL. With none, commands that need no database still work."""
    text = os.environ.get(name, "").strip()
    if not text:
        return {"ENGINE": "django.db.backends.dummy"}
    try:
        entry: dict[str, Any] = dict(dj_database_url.parse(text, conn_max_age=600, conn_health_checks=True))
        if entry["ENGINE"] == "django.db.backends.postgresql":
            return {**entry, "OPTIONS": {**CONNECTION_LIMITS, **entry.get("OPTIONS", {})}}
    except ValueError:
        pass
    raise BadSetting(f"{name} must look like postgresql://USER:PASSWORD@HOST:5432/NAME, with the password URL-encoded.")

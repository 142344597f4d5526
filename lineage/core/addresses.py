"""Addresses that people put in settings."""

from urllib.parse import urlsplit


def is_http_url(text: str) -> bool:
    """It must have a host. Its port, if it names one, must be valid."""
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

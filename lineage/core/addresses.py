"""Addresses that people put in settings."""

from urllib.parse import urlsplit


def is_http_url(text: str) -> bool:
    """With a host, and a port that can be called if it names one."""
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

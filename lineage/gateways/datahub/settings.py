"""Where DataHub is. Cheap to import."""

import os
from typing import Self
from urllib.parse import urlsplit

import msgspec

from lineage.core.addresses import is_http_url
from lineage.core.errors import InvalidInput


class CatalogSettings(msgspec.Struct, frozen=True):
    url: str
    token: str = ""
    mcp_url: str = ""

    def __repr__(self) -> str:
        return f"CatalogSettings({self.shown_url})"

    @property
    def shown_url(self) -> str:
        """Without a login that it may carry."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @classmethod
    def for_reading(cls) -> Self:
        url = _url_from_environment("DATAHUB_GMS_URL")
        if not url:
            raise InvalidInput("Set DATAHUB_GMS_URL to DataHub's metadata service, such as http://localhost:8080.")
        token = os.environ.get("DATAHUB_GMS_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidInput("DATAHUB_GMS_TOKEN holds a line break or another character that no token has.")
        return cls(url.rstrip("/"), token, _url_from_environment("DATAHUB_MCP_URL"))


def frontend_url() -> str:
    return _url_from_environment("DATAHUB_FRONTEND_URL")


def _url_from_environment(name: str) -> str:
    url = os.environ.get(name, "").strip()
    if not url or is_http_url(url):
        return url
    raise InvalidInput(f"{name} must be an address that starts with http:// or https://.")

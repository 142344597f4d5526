"""An HTTP client for SDKs that are built on httpx2, which sends their requests through our transport."""

import os
from collections.abc import Mapping

import httpx2
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from outbound import transport


class _Transport(httpx2.BaseTransport):
    def __init__(self, headers: Mapping[str, str], timeout: float, max_bytes: int) -> None:
        self._headers = headers
        self._timeout = timeout
        self._max_bytes = max_bytes

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        response = transport.request(
            request.method,
            str(request.url),
            headers=self._headers,
            data=request.read(),
            timeout=self._timeout,
            max_bytes=self._max_bytes,
            # The variables that httpx reads, where requests would read REQUESTS_CA_BUNDLE.
            ca_bundle=os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or DEFAULT_CA_BUNDLE_PATH,
        )
        return httpx2.Response(response.status_code, content=response.content)


def base_url_of(url: str) -> httpx2.URL:
    """Without its query, to which an SDK would append the route. Raises RequestFailed for an invalid address."""
    try:
        return httpx2.URL(url).copy_with(query=None, fragment=None)
    except (httpx2.InvalidURL, UnicodeError):
        raise transport.RequestFailed(transport.Reason.INVALID_REQUEST, may_have_arrived=False) from None


def sdk_client(*, headers: Mapping[str, str], timeout: float, max_bytes: int) -> httpx2.Client:
    """Sends `headers` in place of the SDK's own, which can hold credentials that it found in the environment.

    A call raises `RequestFailed`, which the SDK may wrap in an error of its own.
    """
    return httpx2.Client(transport=_Transport(headers, timeout, max_bytes), trust_env=False)

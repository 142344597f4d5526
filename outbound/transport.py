"""The one way to make an HTTP call, for every client that is not a vendor's SDK.

- Timeout: it covers the whole call, from the name lookup to the last byte. Nothing is sent after it has passed.
- Redirects: they are returned, not followed. A GET may ask to follow them, and then leaves its `Authorization`
  header behind if the host changes.
- Size: a response is read whole, up to a limit on its unpacked size.
- Errors: a call that gets no complete response raises `RequestFailed`. Any HTTP status is a response.
- Environment: the proxy variables and REQUESTS_CA_BUNDLE apply. ~/.netrc does not.

There are no retries here, since only the caller knows whether a request is safe to repeat.
"""

import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from enum import StrEnum
from typing import Any

import requests
from requests import HTTPError as HTTPError
from requests import PreparedRequest as PreparedRequest
from requests import Response as Response
from requests.adapters import HTTPAdapter

MAX_RESPONSE_BYTES = 64 * 2**20
MAX_CONNECT_SECONDS = 10
CHUNK_BYTES = 64 * 1024


class Reason(StrEnum):
    """Each value completes a sentence that starts with the server's name."""

    INVALID_REQUEST = "cannot be asked, because the address or a header is not valid"
    UNREACHABLE = "cannot be reached"
    PROXY = "cannot be reached through the proxy"
    TLS = "failed the TLS handshake (for a private authority, set REQUESTS_CA_BUNDLE)"
    TIMEOUT = "did not answer in time"
    BROKEN_RESPONSE = "did not send a complete answer"
    TOO_LARGE = "sent an answer that is too large"


class RequestFailed(Exception):
    """Its text is only the reason. The HTTP library's own errors quote addresses and headers, which hold secrets."""

    def __init__(self, reason: Reason, *, may_have_arrived: bool) -> None:
        super().__init__(reason.value)
        self.reason = reason
        # If true, the server may have acted on the request.
        self.may_have_arrived = may_have_arrived

    @property
    def retry_may_help(self) -> bool:
        return self.reason not in (Reason.INVALID_REQUEST, Reason.TOO_LARGE)


def request(
    method: str,
    url: str,
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    json: object = None,
    data: bytes | str | None = None,
    max_bytes: int = MAX_RESPONSE_BYTES,
    follow_redirects: bool = False,
    use_environment: bool = True,
    ca_bundle: str | None = None,
) -> Response:
    """Returns the complete response within `timeout` seconds, or raises RequestFailed."""
    if timeout <= 0:
        raise RequestFailed(Reason.TIMEOUT, may_have_arrived=False)
    adapter = _Adapter(max_bytes)
    outcome: Future[Response] = Future()

    def send() -> None:
        try:
            # Only a GET is redirected: any other request could carry a secret in its body.
            with _Session(adapter, follow_redirects=follow_redirects and method == "GET") as session:
                session.trust_env = use_environment
                # Connecting gets half the time at most, so that a host's second address can still be tried.
                # Reading needs no timeout of its own: `hang_up` ends it.
                timeouts = (min(timeout / 2, MAX_CONNECT_SECONDS), None)
                response = session.request(
                    method,
                    url,
                    headers=headers,
                    params=params,
                    json=json,
                    data=data,
                    timeout=timeouts,
                    verify=ca_bundle,
                )
            outcome.set_result(response)
        except (OSError, ValueError) as error:
            outcome.set_exception(adapter.failure_for(error))
        except Exception as error:
            outcome.set_exception(error)

    # In a thread, because a socket's timeout starts again with each byte, and a name lookup has no timeout.
    threading.Thread(target=send, name="http-request", daemon=True).start()
    try:
        with suppress(TimeoutError):
            return outcome.result(timeout)
    finally:
        adapter.hang_up()
    raise RequestFailed(Reason.TIMEOUT, may_have_arrived=adapter.may_have_arrived)


class _Session(requests.Session):
    def __init__(self, adapter: HTTPAdapter, *, follow_redirects: bool) -> None:
        super().__init__()
        self._follow_redirects = follow_redirects
        self.mount("http://", adapter)
        self.mount("https://", adapter)
        # Without any `auth`, requests would replace the Authorization header with an entry of ~/.netrc.
        self.auth = lambda prepared: prepared

    def get_redirect_target(self, resp: Response) -> str | None:
        return super().get_redirect_target(resp) if self._follow_redirects else None

    def rebuild_auth(self, prepared_request: PreparedRequest, response: Response) -> None:
        """As in requests, but without looking the new host up in ~/.netrc."""
        if self.should_strip_auth(response.url, prepared_request.url):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)


class _Adapter(HTTPAdapter):
    """Serves one call. It limits the response's size, and keeps the call's sockets so that it can hang up."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._hung_up = False
        self._connected = False
        self._began_sending = False

    @property
    def may_have_arrived(self) -> bool:
        return self._connected and self._began_sending

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        with super().send(request, *args, **kwargs) as response:
            body = bytearray()
            for chunk in response.iter_content(CHUNK_BYTES):
                body += chunk
                if len(body) > self._max_bytes:
                    raise RequestFailed(Reason.TOO_LARGE, may_have_arrived=True)
        response._content = bytes(body)
        return response

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        adapter = self

        # The base class depends on the scheme and the proxy.
        class WatchedConnection(type(pool).ConnectionCls):  # type: ignore[misc]
            def _new_conn(self) -> socket.socket:
                return adapter._watch(super()._new_conn())

            def request(self, *args: Any, **kwargs: Any) -> None:
                adapter._began_sending = True
                super().request(*args, **kwargs)

        pool.ConnectionCls = WatchedConnection
        return pool

    def _watch(self, connection: socket.socket) -> socket.socket:
        with self._lock:
            if self._hung_up:
                connection.close()
                raise TimeoutError
            # A duplicate, because TLS takes the original over.
            self._sockets.append(connection.dup())
            self._connected = True
        return connection

    def hang_up(self) -> None:
        """Ends whatever the call is still sending or reading, and lets it open no other connection."""
        with self._lock:
            self._hung_up = True
            for connection in self._sockets:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def failure_for(self, error: OSError | ValueError) -> RequestFailed:
        if isinstance(error, requests.exceptions.SSLError):
            reason = Reason.TLS
        elif isinstance(error, requests.exceptions.ProxyError):
            reason = Reason.PROXY
        elif isinstance(error, requests.Timeout):
            reason = Reason.TIMEOUT
        elif self.may_have_arrived:
            reason = Reason.BROKEN_RESPONSE
        elif isinstance(error, ValueError):
            reason = Reason.INVALID_REQUEST
        elif isinstance(error, requests.RequestException):
            reason = Reason.UNREACHABLE
        else:
            # requests raises a plain OSError for a CA bundle that does not exist.
            reason = Reason.TLS
        return RequestFailed(reason, may_have_arrived=self.may_have_arrived)

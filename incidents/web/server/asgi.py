"""Serves Django's WSGI application over ASGI, so that the event loop waits for slow clients and no thread does.

Django's own ASGI handler stores a body of any size, with no deadline. It also gives each request a new thread, and so
a new database connection. asgiref's adapter has no limits either, and runs all requests in one thread.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

from incidents.web.server import RECEIVED_AT
from incidents.web.server.bodies import BodyRefused, Receive, receive_body
from incidents.web.server.limits import upload_limit

Send = Callable[[Mapping[str, Any]], Awaitable[None]]

# The rest of a body waits in a temporary file.
MAX_BYTES_IN_MEMORY = 256 * 1024
# These cannot do without DataHub's answer. They have threads of their own, so if it hangs only they wait.
HOLD_CHECKS = "/api/v1/holds/check"
# An export keeps its thread until the client has read it all, however long the download is paused.
EXPORTS = "/export/"
EXPORT_THREADS = 2
# It must answer even if every other thread waits for a frozen database, since a restart would not help.
LIVENESS = "/healthz"


class BufferedApplication:
    def __init__(self, application: WSGIApplication, *, threads: int = 4) -> None:
        self._application = application
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="request")
        self._hold_check_threads = ThreadPoolExecutor(threads, thread_name_prefix="hold-check")
        self._export_threads = ThreadPoolExecutor(EXPORT_THREADS, thread_name_prefix="export")
        self._liveness_thread = ThreadPoolExecutor(1, thread_name_prefix="liveness")

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        loop = asyncio.get_running_loop()
        environ = _environ_of(scope)
        response = _Response(send, loop)
        with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
            try:
                await self._add_body(environ, receive, file)
            except BodyRefused as refusal:
                await response.refuse(refusal)
                return
            environ[RECEIVED_AT] = time.perf_counter()
            threads = self._threads_for(environ["PATH_INFO"])
            content = await loop.run_in_executor(threads, self._run, environ, response)
        await response.send(content, is_last=True)

    def _threads_for(self, path: str) -> ThreadPoolExecutor:
        if path.startswith(HOLD_CHECKS):
            return self._hold_check_threads
        if path.endswith(EXPORTS):
            return self._export_threads
        if path == LIVENESS:
            return self._liveness_thread
        return self._threads

    async def _add_body(self, environ: WSGIEnvironment, receive: Receive, file: IO[bytes]) -> None:
        length = environ.get("CONTENT_LENGTH", "")
        declared = int(length) if length.isdecimal() else None
        body = await receive_body(
            receive,
            file,
            declared=declared,
            upload_limit=lambda: asyncio.wrap_future(self._threads.submit(upload_limit, environ)),
        )
        # granian's HTTP library can report a cancelled HTTP/2 stream as the body's end.
        if environ["SERVER_PROTOCOL"] == "HTTP/2" and declared is None and body.length:
            raise BodyRefused(HTTPStatus.LENGTH_REQUIRED, "invalid", "Send a Content-Length, or use HTTP/1.1.")
        environ["wsgi.input"] = body.stream
        environ["CONTENT_LENGTH"] = str(body.length)
        environ.pop("HTTP_TRANSFER_ENCODING", None)

    def _run(self, environ: WSGIEnvironment, response: "_Response") -> bytes:
        """Runs in a thread, and returns the content that is still to be sent."""
        pieces: Iterable[bytes] = self._application(environ, response.start)
        try:
            if response.has_length:
                return b"".join(pieces)
            # An export can be too large for memory, and reads from this thread's database connection as it goes.
            for piece in pieces:
                response.send_from_thread(piece)
            return b""
        finally:
            # Django ends the request here, and checks the thread's database connection.
            if hasattr(pieces, "close"):
                pieces.close()


class _Response:
    def __init__(self, send: Send, loop: asyncio.AbstractEventLoop) -> None:
        self.has_length = False
        self._send = send
        self._loop = loop
        self._unsent_head: dict[str, Any] | None = None

    def start(self, status: str, headers: list[tuple[str, str]], exc_info: object = None) -> Any:
        """WSGI's `start_response`."""
        # Django puts a space before each cookie.
        encoded = [(name.lower().encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
        self.has_length = b"content-length" in dict(encoded)
        self._unsent_head = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}
        return self.send_from_thread

    async def send(self, content: bytes, *, is_last: bool) -> None:
        if self._unsent_head:
            await self._send(self._unsent_head)
            self._unsent_head = None
        await self._send({"type": "http.response.body", "body": content, "more_body": not is_last})

    def send_from_thread(self, content: bytes) -> None:
        asyncio.run_coroutine_threadsafe(self.send(content, is_last=False), self._loop).result()

    async def refuse(self, refusal: BodyRefused) -> None:
        self.start(str(refusal.status.value), [("Content-Type", "application/json"), ("Connection", "close")])
        await self.send(refusal.content, is_last=True)


def _environ_of(scope: Mapping[str, Any]) -> WSGIEnvironment:
    host, port = scope["server"]
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        # Otherwise a client's X_Forwarded_For would pass for the proxy's X-Forwarded-For.
        if b"_" not in name:
            _add_header(environ, name.decode("latin-1"), value.decode("latin-1"))
    return environ


def _add_header(environ: WSGIEnvironment, name: str, value: str) -> None:
    key = name.upper().replace("-", "_")
    if key in ("CONTENT_LENGTH", "CONTENT_TYPE"):
        environ.setdefault(key, value)
        return
    key = f"HTTP_{key}"
    separator = "; " if key == "HTTP_COOKIE" else ","
    environ[key] = environ[key] + separator + value if key in environ else value

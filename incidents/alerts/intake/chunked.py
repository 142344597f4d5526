"""Request bodies that come without a Content-Length, which Django would read as empty."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings

UNREAD_INPUT = "headwater.unread_input"


class MeasureChunkedBodies:
    """Reads such a body and sets its length, so that every route treats it like any other.

    Nobody has signed in yet, so it reads at most one byte more than HEADWATER_MAX_BODY_BYTES. That length makes routes
    refuse the body as too large. A route with a higher limit goes on with `unread_pieces`.
    """

    def __init__(self, application: WSGIApplication) -> None:
        self.application = application

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if _has_body_of_unknown_length(environ):
            stream = environ["wsgi.input"]
            start = _read_up_to(stream, settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
            environ["wsgi.input"] = BytesIO(start)
            environ["CONTENT_LENGTH"] = str(len(start))
            environ[UNREAD_INPUT] = stream
        return self.application(environ, start_response)


def unread_pieces(environ: WSGIEnvironment, size: int) -> Iterator[bytes]:
    """The part of a chunked body that is beyond the length which Django was given."""
    if (stream := environ.get(UNREAD_INPUT)) is not None:
        while piece := stream.read(size):
            yield piece


def _has_body_of_unknown_length(environ: WSGIEnvironment) -> bool:
    # HTTP/2 streams a body without saying Transfer-Encoding, so that header cannot decide.
    if environ.get("CONTENT_LENGTH") or environ["REQUEST_METHOD"] in ("GET", "HEAD"):
        return False
    # Without this promise from the server, a read past the body's end would wait for ever.
    return bool(environ.get("wsgi.input_terminated"))


def _read_up_to(stream: InputStream, size: int) -> bytes:
    body = bytearray()
    while len(body) < size and (piece := stream.read(size - len(body))):
        body += piece
    return bytes(body)

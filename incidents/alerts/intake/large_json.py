"""Reads large JSON a piece at a time, so that a limit is enforced before memory runs out. It needs no Django."""

import codecs
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from itertools import chain
from typing import NamedTuple, TypeVar

import msgspec

from incidents.alerts.intake.json_shape import ShapeCheck
from lineage.core.errors import InvalidInput

Shape = TypeVar("Shape")

PIECE_BYTES = 256 * 1024
GZIP = 16 + zlib.MAX_WBITS
GZIP_MAGIC = b"\x1f\x8b"
# Each part of a joined gzip costs time even if it is empty. Tools that write many give each 64 KB or more.
SPARE_PARTS = 1000
MIN_BYTES_PER_PART = 32 * 1024
# Each pattern starts with its word and then looks back, which is far faster than looking back at every byte.
NOT_NUMBERS = [
    re.compile(word + rb"(?<=[:\[,\s]" + word + rb")(?=\s*[,\]}])") for word in (b"NaN", b"-Infinity", b"Infinity")
]
# Group 1 is what may stay: an escaped backslash, or a whole surrogate pair.
SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
# How the matches of those two begin. Each match costs time and memory.
REPAIRED = (b"NaN", b"Infinity", b"\\\\", b"\\ud", b"\\uD")
MAX_REPAIRS = 1_000_000
# What is kept of a document may take twice the limit on artifacts, or this much if that is more.
MIN_MEMORY = 10 * 2**20


class TooLarge(InvalidInput):
    code = "too_large"


class Limit(NamedTuple):
    most: int
    setting: str

    def __str__(self) -> str:
        return f"the limit of {self.most:,} ({self.setting})"


class Packed(NamedTuple):
    body: bytes
    # Of the unpacked bytes.
    digest: str


class _Allowance:
    """The memory that is left for the document being decoded."""

    def __init__(self) -> None:
        self.limit = artifact_limit()
        self.bytes_left = max(MIN_MEMORY, 2 * self.limit.most)


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


def spend_memory(size: int) -> None:
    """A shape calls this as each of its parts is built. It stops `decode` once the parts take too much memory."""
    allowance = _allowance.get()
    if allowance is None:
        return
    allowance.bytes_left -= size
    if allowance.bytes_left < 0:
        # msgspec adds where in the document it was.
        raise ValueError(f"it has too many entries, which would take more memory than twice {allowance.limit}")


def artifact_limit() -> Limit:
    return _read_limit("HEADWATER_MAX_ARTIFACT_BYTES", 200 * 1024 * 1024)


def _read_limit(setting: str, default: int) -> Limit:
    text = os.environ.get(setting, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise InvalidInput(f"{setting} must be a whole number, at least 1; it is {text!r}.")
    return Limit(int(text), setting)


def read_within_limits(pieces: Iterable[bytes], what: str, limit: Limit) -> Iterator[bytes]:
    """As UTF-8, whether or not it came gzipped. Raises as soon as it is too large, or has a costly shape."""
    received = _limit_size(pieces, what, limit)
    unpacked = _limit_size(_unzipped(received, what), what, limit)
    return _limit_shape(_as_utf8(unpacked, what), what, _read_limit("HEADWATER_MAX_JSON_DEPTH", 100))


def pack(pieces: Iterable[bytes], limit: Limit) -> Packed:
    """Gzips for storage. Artifacts shrink tenfold, so a body above a quarter of the limit is refused."""
    packer = zlib.compressobj(3, wbits=GZIP)
    digest = hashlib.sha256()
    body = bytearray()
    for piece in pieces:
        digest.update(piece)
        body += packer.compress(piece)
        if len(body) > limit.most // 4:
            raise TooLarge(f"Compressed, the upload has more bytes than a quarter of {limit}.")
    body += packer.flush()
    return Packed(bytes(body), digest.hexdigest())


def unpack(body: bytes) -> bytearray:
    """Reverses `pack`, in pieces: unpacking all at once would hold the text in memory twice."""
    text = bytearray()
    for piece in _unzipped((body[at : at + PIECE_BYTES] for at in range(0, len(body), PIECE_BYTES)), "The upload"):
        text += piece
    return text


def decode(text: bytes | bytearray, shape: type[Shape], what: str) -> Shape:
    """Only what `shape` names is kept."""
    try:
        return _parse(text, shape)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{what} is not as expected: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        hint = " It must be one JSON document, not JSON Lines." if "trailing characters" in str(error) else ""
        message = f"{what} is not valid JSON: {error}.{hint}" if text.strip() else f"{what} is empty."
        raise InvalidInput(message) from None


def _parse(text: bytes | bytearray, shape: type[Shape]) -> Shape:
    try:
        return _parse_strict_json(text, shape)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        if sum(map(text.count, REPAIRED)) > MAX_REPAIRS:
            raise
        return _parse_strict_json(_repair(text), shape)


def _repair(text: bytes | bytearray) -> bytes | bytearray:
    """Python's json module, which dbt uses, writes NaN and lone surrogates. Neither is JSON."""
    for pattern in NOT_NUMBERS:
        text = pattern.sub(b"null", text)
    if b"\\ud" in text or b"\\uD" in text:
        text = SURROGATES.sub(lambda match: match[1] or b"?", text)
    return text


def _parse_strict_json(text: bytes | bytearray, shape: type[Shape]) -> Shape:
    token = _allowance.set(_Allowance())
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    finally:
        _allowance.reset(token)


def _limit_size(pieces: Iterable[bytes], what: str, limit: Limit) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > limit.most:
            raise TooLarge(f"{what} has more bytes, unpacked, than {limit}.")
        yield piece


def _peek(pieces: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first four bytes, and all the pieces again."""
    start = b""
    rest = iter(pieces)
    while len(start) < 4 and (piece := next(rest, None)) is not None:
        start += piece
    return start[:4], chain([start], rest)


def _unzipped(pieces: Iterable[bytes], what: str) -> Iterator[bytes]:
    start, pieces = _peek(pieces)
    if not start.startswith(GZIP_MAGIC):
        yield from pieces
        return
    unpacker = zlib.decompressobj(GZIP)
    parts = 1
    size = 0
    try:
        for piece in pieces:
            while piece:
                # Gzip files may be joined end to end.
                if unpacker.eof:
                    unpacker = zlib.decompressobj(GZIP)
                    parts += 1
                if parts > SPARE_PARTS + size // MIN_BYTES_PER_PART:
                    raise InvalidInput(f"{what} is gzip in over {SPARE_PARTS:,} tiny parts. Compress it as one file.")
                text = unpacker.decompress(piece, PIECE_BYTES)
                size += len(text)
                yield text
                piece = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    except zlib.error:
        raise InvalidInput(f"{what} starts as gzip does, but is damaged.") from None
    if not unpacker.eof:
        raise InvalidInput(f"{what} is gzip that was cut short.")


def _as_utf8(pieces: Iterable[bytes], what: str) -> Iterator[bytes]:
    start, pieces = _peek(pieces)
    try:
        for text in codecs.iterdecode(pieces, json.detect_encoding(start)):
            yield text.encode()
    except UnicodeError:
        raise InvalidInput(f"{what} is not UTF-8 or UTF-16 text.") from None


def _limit_shape(pieces: Iterable[bytes], what: str, depth: Limit) -> Iterator[bytes]:
    check = ShapeCheck(what, depth.most, str(depth))
    for piece in pieces:
        check.feed(piece)
        yield piece

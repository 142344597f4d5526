"""A request as the routes see it, and their answer."""

from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import parse_qs, unquote

import msgspec

from evaluation.sandbox.errors import BadArgument

T = TypeVar("T")


class Request:
    def __init__(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> None:
        self.method = method
        self.target = target
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.body = body
        path, _, query = target.partition("?")
        self.segments = [unquote(segment) for segment in path.strip("/").split("/")]
        self.query = parse_qs(query)

    def parameter(self, name: str) -> str | None:
        return self.query[name][0] if name in self.query else None

    def flag(self, name: str, *, default: bool) -> bool:
        given = (self.parameter(name) or str(default)).lower()
        if given not in ("true", "false"):
            raise BadArgument(f"Invalid boolean value for {name}: {given}")
        return given == "true"

    def json(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError) as error:
            raise BadArgument(f"Invalid JSON format: {error}") from error


class Response(msgspec.Struct, frozen=True):
    status: int = 200
    body: Any = None
    headers: dict[str, str] = {}
    # Seconds for which a long poll holds it back.
    wait: float = 0.0


def integer(text: str) -> int:
    try:
        return int(text)
    except ValueError as error:
        raise BadArgument(f'For input string: "{text}"') from error

"""Request bodies: JSON, whatever the Content-Type says, within the limits."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from rest_framework.exceptions import ParseError
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

STRINGS_AND_BRACKETS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise RequestDataTooBig
        try:
            text = body.decode(json.detect_encoding(body))
            _check_depth(text)
            value = json.loads(text) if text.strip() else {}
        except ValueError as error:
            raise ParseError(f"The body is not valid JSON: {error}.") from error
        if not isinstance(value, dict):
            raise ParseError("The body must be a JSON object.")
        return value


def _check_depth(text: str) -> None:
    max_depth: int = settings.HEADWATER_MAX_JSON_DEPTH
    if text.count("[") + text.count("{") > max_depth:
        changes = (DEPTH_CHANGE.get(token.group(), 0) for token in STRINGS_AND_BRACKETS.finditer(text))
        if any(depth > max_depth for depth in accumulate(changes)):
            raise ParseError(f"The body is nested deeper than the limit of {max_depth}.")


class AlwaysJson(BaseContentNegotiation):
    """`curl -d` calls its body a form, and many webhook senders cannot set a header."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type

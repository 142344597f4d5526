"""Files that are written as they are downloaded."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

FORMATS = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
# Spreadsheets skip leading spaces, and some take the full-width signs too.
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class Export(Struct, frozen=True):
    filename: str
    content_type: str
    # Reads the database as it is consumed.
    chunks: Iterator[str]


def csv_chunks(fields: Iterable[str], pages: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    """Escapes cells that a spreadsheet would run as a formula."""
    yield ",".join(fields) + "\r\n"
    for page in pages:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row.values()) for row in page)
        yield text.getvalue()


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if FORMULA.match(text) else text

"""Text as people's editors save it."""

import io
import json
from pathlib import Path

from lineage.core.errors import InvalidInput


def read_text(path: Path) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and returns it with `\\n` line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    if "\0" in text:
        raise InvalidInput(f"{path} holds NUL bytes, so it is not text. Save it as UTF-8.")
    return text

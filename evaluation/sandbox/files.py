"""Reads DataHub's metadata files, as a JSON array or JSON Lines, however an editor has saved them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from evaluation.sandbox.errors import SandboxError

SUFFIXES = (".json", ".jsonl", ".ndjson")
BYTE_OFFSET = re.compile(r"byte (\d+)")
CONTENT = re.compile(r"\S")


def metadata_files(path: Path) -> list[Path]:
    """The file itself, or those directly in the folder, in order of name."""
    try:
        if not path.is_dir():
            return [path]
        paths = sorted(
            entry for entry in path.iterdir() if entry.suffix.lower() in SUFFIXES and not entry.name.startswith(".")
        )
    except OSError as error:
        raise SandboxError(f"Cannot read {path}: {error.strerror}.") from error
    if not paths:
        raise SandboxError(f"{path} holds no metadata files ({', '.join(SUFFIXES)}).")
    return paths


def read_text(path: Path) -> str:
    """The file's text, from UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SandboxError(f"Cannot read {path}: {error.strerror}.") from error
    if raw.startswith(b"\x1f\x8b"):
        raise SandboxError(f"{path} is compressed with gzip. Unpack it first.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise SandboxError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def records(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Each record, with where it is in the file."""
    try:
        documents = [(1, msgspec.json.decode(text))]
    except (ValueError, RecursionError):
        documents = list(_documents(path, text.replace("\r\n", "\n").replace("\r", "\n")))
    if not documents:
        raise SandboxError(f"{path} is empty. A metadata file is a JSON array of records, or one record a line.")
    for line, document in documents:
        place = str(path) if len(documents) == 1 else f"{path}, line {line}"
        if isinstance(document, list):
            yield from ((f"{place}, record {number}", record) for number, record in enumerate(document, 1))
        else:
            yield place, document


def _documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """One JSON value after another, with the line that each starts on."""
    decoder = json.JSONDecoder()
    start = 0
    end = 0
    line = 1
    while content := CONTENT.search(text, end):
        line += text.count("\n", start, content.start())
        start = content.start()
        try:
            end = decoder.raw_decode(text, start)[1]
            # The standard library finds the end and the line of a mistake, but lets NaN and broken characters pass.
            yield line, msgspec.json.decode(text[start:end])
        except json.JSONDecodeError as error:
            raise SandboxError(f"{path}, line {error.lineno}: this is not JSON: {error.msg}.") from error
        except ValueError as error:
            position = BYTE_OFFSET.search(str(error))
            offset = int(position[1]) if position else 0
            line += text[start:end].encode()[:offset].count(b"\n")
            raise SandboxError(
                f"{path}, line {line}: this is not JSON: NaN, Infinity or a broken character."
            ) from error
        except RecursionError as error:
            raise SandboxError(f"{path}, line {line}: the JSON is nested too deeply.") from error

"""The process environment: `.env`, and the switches that keep third-party code from calling home."""

import gc
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from lineage.core.privacy import NO_TELEMETRY
from lineage.core.text import read_text

OUR_SETTING = re.compile(r"(HEADWATER|DATAHUB|SLACK|PAGERDUTY|GITHUB|MLFLOW|LLM|EMAIL)_\w+|(DATABASE|REDIS)_URL", re.I)
CURLY_QUOTES = ("\u201c", "\u201d", "\u2018", "\u2019", "\u201e")
# At Python's default of 700, garbage collection takes a sixth of the start-up time, and frees almost nothing.
OBJECTS_BETWEEN_COLLECTIONS = 10_000


def prepare_environment() -> None:
    """Call before importing any vendor library, since they read their switches on import.

    Variables already set win over `.env`. The telemetry switches win over both.
    """
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    path = Path(".env")
    if path.is_file():
        usable = "".join(_valid_statements(read_text(path)))
        for name, value in dotenv_values(stream=io.StringIO(usable)).items():
            try:
                if value is not None:
                    os.environ.setdefault(name, value)
            except UnicodeEncodeError:
                warning = "has characters that this locale lacks, so it is ignored. Use a UTF-8 locale."
                print(f"Warning: .env: {name} {warning}", file=sys.stderr)
    os.environ.update(NO_TELEMETRY)


def _valid_statements(text: str) -> Iterator[str]:
    """Other programs read the file too, so a doubtful line is only a warning."""
    for binding in parse_stream(io.StringIO(text)):
        statement = binding.original.string
        if warning := _warning_for(binding):
            # The parser counts the blank lines before a statement as part of it.
            leading_space = statement.removesuffix(statement.lstrip())
            line = binding.original.line + leading_space.count("\n")
            print(f"Warning: .env, line {line}: {warning}", file=sys.stderr)
        if not binding.error:
            yield statement


def _warning_for(binding: Binding) -> str | None:
    """It never quotes the value, which may be a secret."""
    name = binding.key or ""
    if binding.error or (name and binding.value is None):
        return "this is not NAME=value, so it is ignored. Check its = and its quotes."
    if not OUR_SETTING.fullmatch(name):
        return None
    if not name.isupper():
        return f"{name} is not a setting. Did you mean {name.upper()}?"
    if binding.value and binding.value.startswith(CURLY_QUOTES):
        return f"{name} has curly quotes, which become part of its value. Use straight ones."
    return None

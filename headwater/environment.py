"""The process environment: `.env`, and the switches that keep third-party code from calling home."""

import gc
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from lineage.core.privacy import NO_TELEMETRY
from lineage.core.text import read_text

OURS = re.compile(r"(HEADWATER|DATAHUB|SLACK|PAGERDUTY|GITHUB|MLFLOW|LLM|EMAIL)_\w+|(DATABASE|REDIS)_URL", re.I)
CURLY_QUOTES = ("\u201c", "\u201d", "\u2018", "\u2019", "\u201e")
# At Python's 700, collecting takes a sixth of a start, when there is hardly any garbage.
OBJECTS_BETWEEN_COLLECTIONS = 10_000


def prepare_environment() -> None:
    """Call before importing any vendor library, since they read their switches on import.

    Variables already set win over `.env`. The telemetry switches win over both.
    """
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    path = Path(".env")
    if path.is_file():
        usable = "".join(_statements(read_text(path)))
        for name, value in dotenv_values(stream=io.StringIO(usable)).items():
            try:
                if value is not None:
                    os.environ.setdefault(name, value)
            except UnicodeEncodeError:
                doubt = "has characters that this locale lacks, so it is ignored. Use a UTF-8 locale."
                print(f"Warning: .env: {name} {doubt}", file=sys.stderr)
    os.environ.update(NO_TELEMETRY)


def _statements(text: str) -> Iterator[str]:
    """Other programs read the file too, so a doubtful line is only a warning. None quotes a value."""
    for binding in parse_stream(io.StringIO(text)):
        name = binding.key or ""
        written = binding.original.string
        doubt = ""
        if binding.error or (name and binding.value is None):
            doubt = "this is not NAME=value, so it is ignored. Check its = and its quotes."
        elif OURS.fullmatch(name) and not name.isupper():
            doubt = f"{name} is not a setting. Did you mean {name.upper()}?"
        elif OURS.fullmatch(name) and (binding.value or "").startswith(CURLY_QUOTES):
            doubt = f"{name} has curly quotes, which become part of its value. Use straight ones."
        if doubt:
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            print(f"Warning: .env, line {line}: {doubt}", file=sys.stderr)
        if not binding.error:
            yield written

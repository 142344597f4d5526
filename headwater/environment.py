"""The process environment: `.env`, and the switches that keep third-party code from calling home."""

import io
import os
from pathlib import Path

from dotenv import dotenv_values

from lineage.core.privacy import NO_TELEMETRY
from lineage.core.text import read_text


def prepare_environment() -> None:
    """Call before importing any vendor library, since they read their switches on import.

    Variables already set win over `.env`. The telemetry switches win over both.
    """
    path = Path(".env")
    if path.is_file():
        for name, value in dotenv_values(stream=io.StringIO(read_text(path))).items():
            if value is not None:
                os.environ.setdefault(name, value)
    os.environ.update(NO_TELEMETRY)

"""Why a probe failed, in words that hold neither a secret nor a row's value."""

import re
from collections.abc import Mapping

MOST_CHARACTERS = 300


class ProbeFailure(Exception):
    """Its text is safe to store and to show."""


class Refused(ProbeFailure):
    """The warehouse is there but did not accept this statement, so another may work."""


def error_text(error: BaseException, secrets: Mapping[str, str]) -> str:
    """The driver's own words, with each secret replaced by its stand-in. Only for errors that met no row."""
    text = str(getattr(error, "orig", None) or error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short value, such as a port, is also part of many an innocent word.
        pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = secrets[secret].join(re.split(pattern, text))
    lines = [line.strip() for line in re.split(r"\n\s*LINE \d+:", text)[0].splitlines()]
    return " ".join(filter(None, lines))[:MOST_CHARACTERS].rstrip(".") or error_class(error)


def error_class(error: BaseException) -> str:
    """All that can be said of an error that arose among the rows: its text may quote one."""
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", None)
    return f"{type(error).__name__}, {code}" if code else type(error).__name__

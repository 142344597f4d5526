"""Why a probe failed, in messages that contain neither a secret nor a row's value."""

import re
from collections.abc import Mapping

MAX_ERROR_LENGTH = 300


class ProbeFailure(Exception):
    """Its text is safe to store and to show."""


class Refused(ProbeFailure):
    """The warehouse is reachable but rejected this statement, so another statement may work."""


class TooLarge(ProbeFailure):
    """The statement would scan more than is allowed. Trying its parts one by one would only run up the bill."""


def error_text(error: BaseException, secrets: Mapping[str, str]) -> str:
    """The driver's message, with secrets masked. Only for statements that read no rows, whose values it may quote."""
    text = str(getattr(error, "orig", None) or error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short value, such as a port, is masked only as a whole word.
        pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = secrets[secret].join(re.split(pattern, text))
    lines = [line.strip() for line in re.split(r"\n\s*LINE \d+:", text)[0].splitlines()]
    return " ".join(filter(None, lines))[:MAX_ERROR_LENGTH].rstrip(".") or error_class(error)


def error_class(error: BaseException) -> str:
    """The error's class and code. For statements that read rows, whose error message may quote one."""
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", None)
    return f"{type(error).__name__}, {code}" if code else type(error).__name__

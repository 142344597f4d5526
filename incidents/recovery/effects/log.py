"""A step's log. Its size is limited, and secrets are hidden even when the output is cut in the middle of one."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from incidents.policy.recovery import ORDINARY
from incidents.policy.steps import URL_SECRET

# How many characters are kept from the start of a long log, and from its end.
HEAD = 16_000
TAIL = 48_000
# A value of this length or less, such as a port, also occurs by chance.
SHORT_VALUE_LENGTH = 5
SECRET_NAME = re.compile("pass|pw|pin|secret|token|key|auth|cred", re.IGNORECASE)
CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def secrets_in(variables: Iterable[str]) -> dict[str, str]:
    """Maps each form of these environment variables' values to the text that is shown in its place."""
    secrets = {}
    for name in sorted(variables):
        value = CONTROL_CODES.sub("", os.environ.get(name, "")).strip()
        if not value or ORDINARY.fullmatch(name):
            continue
        # Hiding a setting such as THREADS=4 would garble the log.
        if len(value) > SHORT_VALUE_LENGTH or SECRET_NAME.search(name):
            secrets.update(dict.fromkeys(_printed_forms(value), f"${{{name}}}"))
    return secrets


def _printed_forms(value: str) -> list[str]:
    """A program may print it whole, URL-encoded or escaped, or print only its password or one of its lines."""
    passwords = [match[1] or match[2] for match in URL_SECRET.finditer(value)]
    long_lines = [line.strip() for line in value.splitlines() if len(line.strip()) > 15]
    encoded = quote(value, safe="", errors="replace")
    escaped = repr(value)[1:-1]
    return [value, encoded, escaped, *passwords, *map(unquote, passwords), *long_lines]


class Log:
    def __init__(self, secrets: Mapping[str, str], text: str = "") -> None:
        self._secrets = dict(secrets)
        self._head = text[:HEAD]
        self._tail = text[HEAD:]
        self._dropped = 0
        # Output that may be the start of a secret.
        self._pending = ""
        self._lock = threading.Lock()

    def hide(self, secret: str) -> None:
        self._secrets[secret] = "***"

    def redact(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._secrets[match[0]], CONTROL_CODES.sub("", text))

    def write(self, output: str) -> None:
        with self._lock:
            text = CONTROL_CODES.sub("", self._pending + output)
            cut = self._safe_length(text)
            self._pending = text[cut:]
            self._keep(text[:cut])

    def _safe_length(self, text: str) -> int:
        """How much of the text can be redacted now. The rest may be a secret that the next output completes."""
        longest = max(map(len, self._secrets), default=0)
        cut = len(text)
        for start in range(max(len(text) - longest, 0), len(text)):
            if any(secret.startswith(text[start:]) for secret in self._secrets):
                cut = start
                break
        # The cut must not fall inside another secret.
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                return match.start()
        return cut

    def say(self, sentence: str) -> None:
        """Adds a line of our own, after any output that was held back."""
        with self._lock:
            self._keep(self._pending)
            self._pending = ""
            kept = self._tail or self._head
            line_break = "\n" if kept and not kept.endswith("\n") else ""
            self._keep(f"{line_break}{sentence}\n")

    @property
    def text(self) -> str:
        with self._lock:
            gap = f"\n[{self._dropped:,} characters are left out here.]\n" if self._dropped else ""
            return self._head + gap + self._tail

    @property
    def _pattern(self) -> re.Pattern[str]:
        patterns = []
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) > SHORT_VALUE_LENGTH:
                patterns.append(re.escape(secret))
            else:
                # A short value is hidden only where it is a whole word.
                patterns.append(rf"(?<!\w){re.escape(secret)}(?!\w)")
        # `(?!)` matches nothing.
        return re.compile("|".join(patterns) or "(?!)")

    def _keep(self, text: str) -> None:
        text = self.redact(text)
        room = HEAD - len(self._head)
        self._head += text[:room]
        tail = self._tail + text[room:]
        self._dropped += max(len(tail) - TAIL, 0)
        self._tail = tail[-TAIL:]

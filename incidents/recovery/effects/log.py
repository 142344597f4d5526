"""A step's log: bounded, and without its secrets, however the output is cut into pieces."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from incidents.policy.recovery import ORDINARY
from incidents.policy.steps import URL_SECRET

HEAD = 16_000
TAIL = 48_000
SECRET_NAME = re.compile("pass|pw|pin|secret|token|key|auth|cred", re.IGNORECASE)
CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def secrets_in(variables: Iterable[str]) -> dict[str, str]:
    """Each value, in the forms that a program may print it in, with what to show in its place."""
    secrets = {}
    for name in sorted(variables):
        value = CONTROLS.sub("", os.environ.get(name, "")).strip()
        # Hiding a setting such as THREADS=4 would garble the log.
        if value and not ORDINARY.fullmatch(name) and (len(value) > 5 or SECRET_NAME.search(name)):
            passwords = [found[1] or found[2] for found in URL_SECRET.finditer(value)]
            lines = [line.strip() for line in value.splitlines() if len(line.strip()) > 15]
            encoded = quote(value, safe="", errors="replace")
            for form in (value, encoded, repr(value)[1:-1], *passwords, *map(unquote, passwords), *lines):
                secrets[form] = f"${{{name}}}"
    return secrets


class Log:
    def __init__(self, secrets: Mapping[str, str], text: str = "") -> None:
        self._secrets = dict(secrets)
        self._head, self._tail, self._dropped = text[:HEAD], text[HEAD:], 0
        # Output that may be the start of a secret.
        self._pending = ""
        self._lock = threading.Lock()

    def hide(self, secret: str) -> None:
        self._secrets[secret] = "***"

    def redact(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._secrets[found[0]], CONTROLS.sub("", text))

    def write(self, output: str) -> None:
        with self._lock:
            text = CONTROLS.sub("", self._pending + output)
            longest = max(map(len, self._secrets), default=0)
            starts = range(max(len(text) - longest, 0), len(text))
            cut = next((at for at in starts if any(one.startswith(text[at:]) for one in self._secrets)), len(text))
            cut = next((one.start() for one in self._pattern.finditer(text) if one.start() < cut < one.end()), cut)
            self._pending = text[cut:]
            self._keep(text[:cut])

    def say(self, sentence: str) -> None:
        """A line of our own. It ends any output before it."""
        with self._lock:
            self._keep(self._pending)
            self._pending = ""
            last = (self._tail or self._head)[-1:]
            self._keep(("" if last in ("", "\n") else "\n") + f"{sentence}\n")

    @property
    def text(self) -> str:
        with self._lock:
            gap = f"\n[{self._dropped:,} characters are left out here.]\n" if self._dropped else ""
            return self._head + gap + self._tail

    @property
    def _pattern(self) -> re.Pattern[str]:
        # A short value, such as a port, is also part of many an innocent word.
        ordered = sorted(self._secrets, key=len, reverse=True)
        forms = (re.escape(one) if len(one) > 5 else rf"(?<!\w){re.escape(one)}(?!\w)" for one in ordered)
        return re.compile("|".join(forms) or "(?!)")

    def _keep(self, text: str) -> None:
        text = self.redact(text)
        room = HEAD - len(self._head)
        self._head += text[:room]
        tail = self._tail + text[room:]
        self._dropped += max(len(tail) - TAIL, 0)
        self._tail = tail[-TAIL:]

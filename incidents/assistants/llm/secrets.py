"""Keeping credentials out of what is sent to a model, and out of what it answers."""

import os
import re

HIDDEN = "[hidden]"
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
# Shorter values are placeholders, and would match ordinary words.
MIN_SECRET_LENGTH = 8
# `a.token = b.token` is SQL, whereas `token = 'x'`, `token=x` and `token: x` give one away.
WRITTEN_SECRET = re.compile(
    r"""(?:password|passwd|secret|token|api[_-]?key)["']?(?:\s*=\s*["']|=|:(?!:)\s*)\S+"""
    r"|(?<=://)[^\s/@]+(?=@)|\bbearer\s+[\w.~+/-]{16,}",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    values = {value.strip() for name, value in os.environ.items() if SECRET_NAME.search(name)}
    secrets = [value for value in values if len(value) >= MIN_SECRET_LENGTH]
    # Longest first, since one secret may contain another.
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return WRITTEN_SECRET.sub(HIDDEN, text)

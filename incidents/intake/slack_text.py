"""What a person typed after /headwater, once Slack's changes to it are undone."""

import re

from approvals.errors import Invalid

LINK = re.compile(r"<([a-z][a-z0-9+.-]*:[^<>|]*)(?:\|([^<>]*))?>", re.IGNORECASE)
# Curly quotes, no-break spaces and zero-width characters, which Slack's editor adds.
TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u202f", "\"\"''  ", "\u200b\u2060\ufeff")
MARKS = ("```", "`", "*", '"', "'")
# A name in marks, a URN with spaces in its key, or a word; then perhaps a column.
NAME = r"""`[^`]+`|\*[^*]+\*|"[^"]+"|'[^']+'"""
ASSET_AND_COLUMN = re.compile(rf"(urn:\S*\(.*\)|{NAME}|\S+)(?:\s+({NAME}|\S+))?", re.IGNORECASE)


def unmangle(text: str) -> str:
    """Links first: an escaped bracket is one that the person typed."""
    text = LINK.sub(_as_typed, text.translate(TYPOGRAPHY))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def asset_and_column(text: str) -> tuple[str, str]:
    match = ASSET_AND_COLUMN.fullmatch(text)
    if match is None:
        raise Invalid("Name one asset, and a column if you like. Put a name with spaces in quotes.")
    return bare(match[1]), bare(match[2] or "")


def bare(text: str) -> str:
    """Without the marks round it. Those of `"db"."table"` stay, being round its parts."""
    for mark in MARKS:
        inner = text[len(mark) : -len(mark)]
        if inner and text == f"{mark}{inner}{mark}" and mark not in inner:
            return bare(inner.strip())
    return text


def _as_typed(link: re.Match[str]) -> str:
    """Slack takes `db.schema.name` for a host, and `a@b.c` for an address."""
    target, label = link[1], link[2]
    return (
        label if label and target.casefold() in (f"http://{label}".casefold(), f"mailto:{label}".casefold()) else target
    )

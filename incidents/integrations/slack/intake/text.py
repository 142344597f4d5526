"""What a person typed after /headwater, once Slack's changes to it are undone."""

import re

from approvals.errors import Invalid
from incidents.integrations.slack.intake.complaints import ONE_ASSET, begins_complaint

LINK = re.compile(r"<([a-z][a-z0-9+.-]*:[^<>|]*)(?:\|([^<>]*))?>", re.IGNORECASE)
# Curly quotes, no-break spaces and zero-width characters, which Slack's editor adds.
TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u202f", "\"\"''  ", "\u200b\u2060\ufeff")
MARKS = ("```", "`", "*", '"', "'")
NAME = r"""`[^`]+`|\*[^*]+\*|"[^"]+"|'[^']+'"""
# A URN with spaces in its key, a name in marks, or a word.
ASSET = re.compile(rf"(urn:\S*\(.*\)|{NAME}|\S+)(?:\s+|$)", re.IGNORECASE)
COLUMN = re.compile(rf"({NAME}|\S+?)[,:]?(?:\s+|$)")


def undo_slack_formatting(text: str) -> str:
    """Links are undone before entities, because an escaped bracket is one that the person typed."""
    text = LINK.sub(_as_typed, text.translate(TYPOGRAPHY))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def split_request(text: str) -> tuple[str, str, str]:
    """The asset, the column, and the words that say what is wrong. The last two may be empty."""
    asset = ASSET.match(text)
    if asset is None:
        raise Invalid(ONE_ASSET)
    rest = text[asset.end() :]
    column = COLUMN.match(rest)
    if column is None or begins_complaint(column[1], is_last=column.end() == len(rest)):
        return bare(asset[1]), "", rest
    return bare(asset[1]), bare(column[1]), rest[column.end() :]


def bare(text: str) -> str:
    """Removes the quotes or backticks around a whole name. Those in `"db"."table"` stay."""
    for mark in MARKS:
        inner = text[len(mark) : -len(mark)]
        if inner and text == f"{mark}{inner}{mark}" and mark not in inner:
            return bare(inner.strip())
    return text


def _as_typed(link: re.Match[str]) -> str:
    """Slack takes `db.schema.name` for a host, `a@b.c` for an address, and a day or a total for a phone number."""
    target = link[1]
    label = link[2]
    if label and target.casefold() in (f"http://{label}".casefold(), f"mailto:{label}".casefold()):
        return label
    return label if label and target.startswith("tel:") else target

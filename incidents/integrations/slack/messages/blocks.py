"""Block Kit, within Slack's limits. Only our own links are markup; whatever a person wrote is plain text."""

import hashlib
import re
from typing import Any

from django.conf import settings
from msgspec import Struct

from approvals.canonical import canonical, storable_text

Block = dict[str, Any]
ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
SECTION_LIMIT = 3000
FIELD_LIMIT = 500
HEADER_LIMIT = 150
NOTIFICATION_LIMIT = 300
CONFIRMATION_LIMIT = 300


class Message(Struct, frozen=True):
    # For notifications and the audit log; not yet escaped.
    summary: str
    blocks: list[Block]
    # It is shown in the channel as well as in the thread.
    broadcast: bool = False
    final: bool = False  # Once posted, it is never edited again.

    @property
    def content(self) -> dict[str, Any]:
        # A zero-width space, since some clients find a mention in a notification's text by themselves.
        summary = re.sub(r"@(?=here|channel|everyone)", "@\u200b", self.summary, flags=re.IGNORECASE)
        return {"text": fit(summary, NOTIFICATION_LIMIT), "blocks": self.blocks, "mrkdwn": False, "parse": "none"}

    @property
    def digest(self) -> str:
        return hashlib.sha256(canonical(self.content)).hexdigest()


def fit(text: str, max_length: int) -> str:
    """Escaped, and then at most `max_length` UTF-16 units long. A cut shows, and never splits an entity."""
    text = storable_text(text[: max_length + 1])
    pieces = [ENTITIES.get(character, character) for character in text]
    sizes = [len(piece.encode("utf-16-le")) // 2 for piece in pieces]
    if (size := sum(sizes)) <= max_length:
        return "".join(pieces)
    while size >= max_length:
        size -= sizes.pop()
    return "".join(pieces[: len(sizes)]) + "…"


def short(text: str, max_length: int) -> str:
    """Shortens text to one line, so that it can neither crowd out other lines nor pass for one. It does not escape."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def plain(text: str, max_length: int) -> Block:
    return {"type": "plain_text", "text": fit(text.strip() or "-", max_length), "emoji": False}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(short(text, HEADER_LIMIT), HEADER_LIMIT)}


def section(text: str, max_length: int = SECTION_LIMIT) -> Block:
    return {"type": "section", "text": plain(text, max_length)}


def code(text: str) -> Block:
    """Rich text is shown as it is: Slack reads no markup, link or entity in it. The caller keeps it short enough."""
    text = storable_text(text)
    # They show as one block. A character can take two of the units that Slack counts.
    step = SECTION_LIMIT // 2
    pieces = [{"type": "text", "text": text[start : start + step]} for start in range(0, len(text), step)]
    return {"type": "rich_text", "elements": [{"type": "rich_text_preformatted", "elements": pieces}]}


def fields(facts: dict[str, str]) -> Block:
    return {
        "type": "section",
        "fields": [plain(f"{name}: {fact}", FIELD_LIMIT) for name, fact in facts.items() if fact],
    }


def links(pages: dict[str, str]) -> Block:
    """Labels and paths are ours, never a user's."""
    markup = "  ·  ".join(f"<{settings.HEADWATER_URL}{path}|{label}>" for label, path in pages.items())
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}


def button(label: str, action: str, value: object, **extras: Any) -> Block:
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": str(value), **extras}


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}

"""Block Kit, within Slack's limits. Only our own links are markup; whatever a person wrote is plain text."""

import hashlib
import re
from typing import Any

from django.conf import settings
from msgspec import Struct

from approvals.canonical import canonical, storable_text

Block = dict[str, Any]
ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
SECTION = 3000
FIELD = 500
HEADER = 150
FALLBACK = 300
CONFIRMATION = 300


class Message(Struct, frozen=True):
    # For notifications and the audit log; not yet escaped.
    summary: str
    blocks: list[Block]
    # It is shown in the channel as well as in the thread.
    broadcast: bool = False
    final: bool = False

    @property
    def content(self) -> dict[str, Any]:
        # A zero-width space, since some clients find a mention in a notification's text by themselves.
        summary = re.sub(r"@(?=here|channel|everyone)", "@\u200b", self.summary, flags=re.IGNORECASE)
        return {"text": fit(summary, FALLBACK), "blocks": self.blocks, "mrkdwn": False, "parse": "none"}

    @property
    def digest(self) -> str:
        return hashlib.sha256(canonical(self.content)).hexdigest()


def fit(text: str, most: int) -> str:
    """Escaped, and then at most `most` UTF-16 units long. A cut shows, and never splits an entity."""
    text = storable_text(text[: most + 1])
    pieces = [ENTITIES.get(character, character) for character in text]
    sizes = [len(piece.encode("utf-16-le")) // 2 for piece in pieces]
    if (size := sum(sizes)) <= most:
        return "".join(pieces)
    while size >= most:
        size -= sizes.pop()
    return "".join(pieces[: len(sizes)]) + "…"


def short(text: str, most: int) -> str:
    """One line of a text that is fitted later, so that it can neither crowd out the others nor pose as one."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": fit(text.strip() or "-", most), "emoji": False}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(short(text, HEADER), HEADER)}


def section(text: str, most: int = SECTION) -> Block:
    return {"type": "section", "text": plain(text, most)}


def code(text: str) -> Block:
    """Rich text is shown as it is: Slack reads no markup, link or entity in it. The caller keeps it short enough."""
    text = storable_text(text)
    # They show as one block. A character can take two of the units that Slack counts.
    step = SECTION // 2
    pieces = [{"type": "text", "text": text[start : start + step]} for start in range(0, len(text), step)]
    return {"type": "rich_text", "elements": [{"type": "rich_text_preformatted", "elements": pieces}]}


def fields(facts: dict[str, str]) -> Block:
    return {"type": "section", "fields": [plain(f"{name}: {fact}", FIELD) for name, fact in facts.items() if fact]}


def links(pages: dict[str, str]) -> Block:
    """Labels and paths are ours, never a user's."""
    markup = "  ·  ".join(f"<{settings.HEADWATER_URL}{path}|{label}>" for label, path in pages.items())
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}


def button(label: str, action: str, value: object, **extras: Any) -> Block:
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": str(value), **extras}


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}

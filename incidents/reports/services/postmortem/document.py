"""A document of plain text in blocks, which a page shows and Markdown spells. Each block is of bounded size."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal

from msgspec import Struct

from lineage.core.times import millis, spoken
from lineage.reports import markdown

MOST_ROWS = 50
LONGEST_CELL = 400
LONGEST_TEXT = 4000


class Block(Struct, frozen=True):
    kind: Literal["heading", "paragraph", "quote", "code", "facts", "table", "tasks"]
    # A table's first row is its header.
    rows: Sequence[Sequence[str]] = ()
    text: str = ""
    language: str = ""


class Section(Struct, frozen=True):
    title: str
    blocks: list[Block]


class Document(Struct, frozen=True, kw_only=True):
    title: str
    link: str
    filename: str
    sections: list[Section]

    def as_markdown(self) -> str:
        parts = [f"# {_text(self.title)}", f"[Open the incident in Headwater]({self.link})"]
        for section in self.sections:
            parts += [f"## {section.title}", *map(_spelled, section.blocks)]
        return "\n\n".join(parts) + "\n"


def words(text: str, kind: Literal["heading", "paragraph", "quote", "code"] = "paragraph", language: str = "") -> Block:
    return Block(kind, text=_clipped(text, LONGEST_TEXT), language=language)


def facts(*pairs: tuple[str, object]) -> Block:
    """Those without a value are left out."""
    return Block("facts", [(name, cell(value, LONGEST_TEXT)) for name, value in pairs if value])


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], total: int, most: int = MOST_ROWS
) -> Iterator[Block]:
    """Nothing, if there are no rows."""
    if shown := [list(map(cell, row)) for row in islice(rows, most)]:
        yield Block("table", [header, *shown])
    yield from more(total - len(shown))


def more(count: int) -> Iterator[Block]:
    if count > 0:
        yield words(f"And {count:,} more, in Headwater.")


def cell(value: object, longest: int = LONGEST_CELL) -> str:
    return spoken(millis(value)) if isinstance(value, datetime) else _clipped(str(value or ""), longest)


def _clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _spelled(block: Block) -> str:
    match block.kind:
        case "heading":
            return f"### {_text(block.text)}"
        case "paragraph":
            return _text(block.text)
        case "quote":
            return "\n>\n".join(f"> {_text(line)}" for line in block.text.splitlines() if line.strip())
        case "code":
            return markdown.block(block.text, block.language)
        case "facts":
            return "\n".join(f"- **{name}:** {_text(value)}" for name, value in block.rows)
        case "tasks":
            return "\n".join(f"- [ ] {_text(task)}" for (task,) in block.rows)
        case "table":
            header, *rows = (f"| {' | '.join(map(_text, row))} |" for row in block.rows)
            return "\n".join([header, "|" + "---|" * len(block.rows[0]), *rows])


def _text(value: str) -> str:
    """Here it may also begin a line, where a sign or a number would start a list or a rule."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))", r"\1\\", markdown.text(value))

"""A document made of blocks of plain text, shown as a page or as Markdown. Each block has a size limit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal

from msgspec import Struct

from lineage.core.times import format_time, millis
from lineage.reports import markdown

MAX_ROWS = 50
MAX_CELL_LENGTH = 400
MAX_TEXT_LENGTH = 4000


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
        parts = [f"# {_escape(self.title)}", f"[Open the incident in Headwater]({self.link})"]
        for section in self.sections:
            parts += [f"## {section.title}", *map(_block_as_markdown, section.blocks)]
        return "\n\n".join(parts) + "\n"


def words(text: str, kind: Literal["heading", "paragraph", "quote", "code"] = "paragraph", language: str = "") -> Block:
    return Block(kind, text=_truncate(text, MAX_TEXT_LENGTH), language=language)


def facts(*pairs: tuple[str, object]) -> Block:
    """Those without a value are left out."""
    return Block("facts", [(name, cell(value, MAX_TEXT_LENGTH)) for name, value in pairs if value])


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], total: int, max_rows: int = MAX_ROWS
) -> Iterator[Block]:
    """Nothing, if there are no rows."""
    shown = [list(map(cell, row)) for row in islice(rows, max_rows)]
    if shown:
        yield Block("table", [header, *shown])
    yield from more(total - len(shown))


def more(count: int) -> Iterator[Block]:
    if count > 0:
        yield words(f"And {count:,} more, in Headwater.")


def cell(value: object, max_length: int = MAX_CELL_LENGTH) -> str:
    return format_time(millis(value)) if isinstance(value, datetime) else _truncate(str(value or ""), max_length)


def _truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _block_as_markdown(block: Block) -> str:
    match block.kind:
        case "heading":
            return f"### {_escape(block.text)}"
        case "paragraph":
            return _escape(block.text)
        case "quote":
            return "\n>\n".join(f"> {_escape(line)}" for line in block.text.splitlines() if line.strip())
        case "code":
            return markdown.block(block.text, block.language)
        case "facts":
            return "\n".join(f"- **{name}:** {_escape(value)}" for name, value in block.rows)
        case "tasks":
            return "\n".join(f"- [ ] {_escape(task)}" for (task,) in block.rows)
        case "table":
            return _table_as_markdown(block.rows)


def _table_as_markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(map(_escape, row))} |" for row in rows)
    separator = "|" + "---|" * len(rows[0])
    return "\n".join([header, separator, *body])


def _escape(value: str) -> str:
    """Also escapes a leading sign or number, which at the start of a line would begin a list or a rule."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))", r"\1\\", markdown.text(value))

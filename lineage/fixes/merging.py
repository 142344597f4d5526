"""Undoing one change in a file that may have been edited since: a three-way merge, by lines and failing that by words.

Words also carry a change over from the warehouse's copy of the SQL, whose layout and letter case are not the file's.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from lineage.fixes.diffs import BOM, line_ending, lines
from lineage.fixes.result import NoDraft

WORD = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/|\{#.*?#\})|\{\{.*?\}\}|\{%.*?%\}|'(?:''|[^'])*'|\"[^\"]*\"|`[^`]*`|\w+|\S", re.S
)
# The comparison is quadratic at worst.
MAX_WORDS = 12_000
Token = re.Match[str]


class Replacement(NamedTuple):
    """The file's lines or words from `start` to `end` give way to the older text's from `old_start` to `old_end`."""

    start: int
    end: int
    old_start: int
    old_end: int


class Splice(NamedTuple):
    """The characters from `start` to `end` give way to `text`."""

    start: int
    end: int
    text: str


class AlreadyUndone(NoDraft):
    pass


def words(sql: str) -> list[str]:
    """What the SQL says, without its layout, comments, letter case and identifiers' quotes."""
    return [_normalized(word[0]) for word in _tokens(sql)]


def changed_words(before: str, after: str) -> set[str]:
    """The words of the lines that differ."""
    old = {" ".join(line.split()) for line in lines(before)}
    new = {" ".join(line.split()) for line in lines(after)}
    return {word for line in old ^ new for word in re.findall(r"\w+", line.casefold())}


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    # From the end, so that the positions of the others stay right.
    for start, end, replacement in sorted(splices, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def undo(current: str, before: str, after: str) -> str:
    """`current` without the change from `before` to `after`, in its own line endings."""
    mark = BOM if current.startswith(BOM) else ""
    body = current.removeprefix(BOM)
    ending = line_ending(body)
    old, new = (text.removeprefix(BOM).replace("\r\n", "\n").rstrip() + "\n" for text in (before, after))
    whole = body if body.endswith("\n") else body + ending
    merged = _undo_by_lines(whole, old, new, ending) or _undo_by_words(whole, old, new, ending)
    if merged is not None:
        return mark + (merged if whole == body else merged.removesuffix(ending))
    if _undo_by_lines(whole, new, old, ending) or _undo_by_words(whole, new, old, ending):
        raise AlreadyUndone("the file does not have that change any more")
    raise NoDraft("the file differs in the very part that it changed, so undoing it could lose another edit")


def _undo_by_lines(current: str, old: str, new: str, ending: str) -> str | None:
    ours = lines(current)
    older = lines(old.replace("\n", ending))
    replacements = _find_replacements(_stripped(ours), _stripped(older), _stripped(lines(new)), anchored=False)
    if not replacements:
        return None
    for start, end, old_start, old_end in reversed(replacements):
        ours[start:end] = older[old_start:old_end]
    return "".join(ours)


def _stripped(texts: list[str]) -> list[str]:
    return [text.rstrip() for text in texts]


def _undo_by_words(current: str, old: str, new: str, ending: str) -> str | None:
    current_words = words(current)
    old_words = words(old)
    new_words = words(new)
    if max(len(current_words), len(old_words), len(new_words)) > MAX_WORDS:
        return None
    replacements = _find_replacements(current_words, old_words, new_words, anchored=True)
    if not replacements:
        return None
    current_tokens = _tokens(current)
    old_tokens = _tokens(old)
    for start, end, old_start, old_end in reversed(replacements):
        ours = _cut(current, current_tokens, start, end)
        older = _cut(old, old_tokens, old_start, old_end)
        current = current[: ours.start] + _merge_spacing(ours, older, ending) + current[ours.end :]
    return current


class _Piece(NamedTuple):
    """Some words of a text, with the space and comments on either side. Without words, all of that is `lead`."""

    start: int
    end: int
    lead: str
    body: str
    trail: str


def _cut(text: str, tokens: Sequence[Token], first: int, stop: int) -> _Piece:
    start = tokens[first - 1].end() if first else 0
    end = tokens[stop].start() if stop < len(tokens) else len(text)
    if first == stop:
        return _Piece(start, end, text[start:end], "", "")
    body_start = tokens[first].start()
    body_end = tokens[stop - 1].end()
    return _Piece(start, end, text[start:body_start], text[body_start:body_end], text[body_end:end])


def _merge_spacing(ours: _Piece, older: _Piece, ending: str) -> str:
    """The older words with the space around them, unless the file has a comment or a line break there."""
    lead = ours.lead
    trail = ours.trail
    if not older.body:
        has_comment = bool((lead + trail).strip())
        return lead + trail if has_comment else _space(trail if "\n" in trail else lead, older.lead)
    if not ours.body and lead[:1] in "\r\n" and "\n" not in older.lead:
        # The words continue the line, so the file's line break comes after them.
        trail = lead
        lead = ""
    return _space(lead, older.lead) + older.body.replace("\n", ending) + _space(trail, older.trail)


def _space(ours: str, theirs: str) -> str:
    return ours if ours.strip() or "\n" in ours else " " * bool(theirs)


def _find_replacements(ours: list[str], old: list[str], new: list[str], *, anchored: bool) -> list[Replacement] | None:
    """None unless each part that the change touched is still in `ours`; if `anchored`, with both its neighbours."""
    # For each position in `new`, where that line or word is in `ours`.
    positions = {-1: -1, len(new): len(ours)}
    for block in SequenceMatcher(None, new, ours, autojunk=False).get_matching_blocks():
        positions.update((block.a + step, block.b + step) for step in range(block.size))
    replacements = []
    for start, end, old_start, old_end in _changes(new, old):
        neighbours = 1 if anchored or start == end else 0
        in_ours = [positions.get(index) for index in range(start - neighbours, end + neighbours)]
        first = in_ours[0]
        if first is None or in_ours != list(range(first, first + len(in_ours))):
            return None
        replacements.append(Replacement(first + neighbours, first + neighbours + end - start, old_start, old_end))
    return replacements


def _changes(new: list[str], old: list[str]) -> Iterator[Replacement]:
    for tag, start, end, old_start, old_end in SequenceMatcher(None, new, old, autojunk=False).get_opcodes():
        if tag != "equal":
            yield Replacement(start, end, old_start, old_end)


def _tokens(sql: str) -> list[Token]:
    return [word for word in WORD.finditer(sql.replace(BOM, " ")) if not word["comment"]]


def _normalized(word: str) -> str:
    if word.startswith("{"):
        return "".join(word.split())
    return word.replace("\r\n", "\n") if word.startswith("'") else word.strip('"`').casefold()

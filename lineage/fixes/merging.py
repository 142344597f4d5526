"""Undoing one change in a file that may have been edited since: a three-way merge, by lines and failing that by words.

Words also carry a change over from the warehouse's copy of the SQL, whose layout and letter case are not the file's.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from lineage.fixes.diffs import BOM, line_ending, lines
from lineage.fixes.result import NoDraft

WORD = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/|\{#.*?#\})|\{\{.*?\}\}|\{%.*?%\}|'(?:''|[^'])*'|\"[^\"]*\"|`[^`]*`|\w+|\S", re.S
)
# The comparison is quadratic at worst.
MOST_WORDS = 12_000
# Where in the file, and what of the older text goes there.
Splice = tuple[int, int, int, int]


class AlreadyUndone(NoDraft):
    pass


def words(sql: str) -> list[str]:
    """What the SQL says, without its layout, comments, letter case and identifiers' quotes."""
    return [_key(word[0]) for word in _found(sql)]


def changed_words(before: str, after: str) -> set[str]:
    """Those of the lines that differ."""
    old, new = ({" ".join(line.split()) for line in lines(text)} for text in (before, after))
    return {word for line in old ^ new for word in re.findall(r"\w+", line.casefold())}


def undo(current: str, before: str, after: str) -> str:
    """`current` without the change from `before` to `after`, in its own line endings."""
    mark, body = (BOM, current[1:]) if current.startswith(BOM) else ("", current)
    ending = line_ending(body)
    old, new = (text.removeprefix(BOM).replace("\r\n", "\n").rstrip() + "\n" for text in (before, after))
    whole = body if body.endswith("\n") else body + ending
    merged = _by_lines(whole, old, new, ending) or _by_words(whole, old, new, ending)
    if merged is not None:
        return mark + (merged if whole == body else merged.removesuffix(ending))
    if _by_lines(whole, new, old, ending) or _by_words(whole, new, old, ending):
        raise AlreadyUndone("the file does not have that change any more")
    raise NoDraft("the file differs in the very part that it changed, so undoing it could lose another edit")


def _by_lines(current: str, old: str, new: str, ending: str) -> str | None:
    ours = lines(current)
    older = lines(old.replace("\n", ending))
    keys = [[line.rstrip() for line in each] for each in (ours, older, lines(new))]
    if not (splices := _splices(*keys, anchored=False)):
        return None
    for start, end, first, last in reversed(splices):
        ours[start:end] = older[first:last]
    return "".join(ours)


def _by_words(current: str, old: str, new: str, ending: str) -> str | None:
    ours = _found(current)
    older = _found(old)
    keys = words(current), words(old), words(new)
    if max(map(len, keys)) > MOST_WORDS or not (splices := _splices(*keys, anchored=True)):
        return None
    for start, end, first, last in reversed(splices):
        # The space on either side comes with the words, unless it holds a comment or a line break of the file's.
        left, right = _edges(ours, start, end, len(current))
        opening, closing = _edges(older, first, last, len(old))
        lead = current[left : ours[start].start() if start < end else right]
        trail = current[ours[end - 1].end() : right] if start < end else ""
        if first == last:
            gap = trail if "\n" in trail else lead
            text = lead + trail if (lead + trail).strip() else _space(gap, old[opening:closing])
        else:
            if start == end and lead[:1] in "\r\n" and "\n" not in old[opening : older[first].start()]:
                lead, trail = "", lead
            text = old[older[first].start() : older[last - 1].end()].replace("\n", ending)
            text = _space(lead, old[opening : older[first].start()]) + text
            text += _space(trail, old[older[last - 1].end() : closing])
        current = current[:left] + text + current[right:]
    return current


def _edges(found: Sequence[re.Match[str]], start: int, end: int, length: int) -> tuple[int, int]:
    return found[start - 1].end() if start else 0, found[end].start() if end < len(found) else length


def _space(ours: str, theirs: str) -> str:
    return ours if ours.strip() or "\n" in ours else " " * bool(theirs)


def _splices(ours: list[str], old: list[str], new: list[str], *, anchored: bool) -> list[Splice] | None:
    """None unless each part that the change touched is still in `ours`; if `anchored`, with both its neighbours."""
    places = {-1: -1, len(new): len(ours)}
    for block in SequenceMatcher(None, new, ours, autojunk=False).get_matching_blocks():
        places.update((block.a + step, block.b + step) for step in range(block.size))
    splices = []
    for start, end, first, last in _changes(new, old):
        reach = int(anchored or start == end)
        found = [places.get(index) for index in range(start - reach, end + reach)]
        if found[0] is None or found != list(range(found[0], found[0] + len(found))):
            return None
        splices.append((found[0] + reach, found[0] + reach + end - start, first, last))
    return splices


def _changes(new: list[str], old: list[str]) -> Iterator[Splice]:
    opcodes = SequenceMatcher(None, new, old, autojunk=False).get_opcodes()
    return ((start, end, first, last) for tag, start, end, first, last in opcodes if tag != "equal")


def _found(sql: str) -> list[re.Match[str]]:
    return [word for word in WORD.finditer(sql.replace(BOM, " ")) if not word["comment"]]


def _key(word: str) -> str:
    if word.startswith("{"):
        return "".join(word.split())
    return word.replace("\r\n", "\n") if word.startswith("'") else word.strip('"`').casefold()

"""Treating a new category value as the old one whose place it took, in lists, comparisons and CASE."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from lineage.fixes.merging import WORD, Splice, Token, apply_splices
from lineage.fixes.result import NoDraft

# A value is somebody's data. These characters mean nothing to SQL, Jinja or YAML inside quotes.
PLAIN_VALUE = re.compile(r"[\w .,:/+&()-]{1,100}")
NUMBER = re.compile(r"\d+")
JINJA_WORD = re.compile(r"""'[^']*'|"[^"]*"|\w+|\S""")
# After one of these, the value is only the start of a longer expression.
CONTINUING = ("|", ":", "+", "-", "*", "/", ".")
# The search for the column that a value is compared with stops at these words.
BOUNDARIES = ("and", "or", "where", "on", "when", "then", "else", "select", "having", "qualify", "case")


def require_plain(replaces: Mapping[str, str]) -> None:
    if not all(PLAIN_VALUE.fullmatch(value) for pair in replaces.items() for value in pair):
        raise NoDraft("a value has characters that are not safe to write into code")


def extend_values(template: str, replaces: Mapping[str, str], columns: Collection[str] | None) -> str:
    """`replaces` gives each new value's old one. With `columns`, only comparisons of those are extended."""
    require_plain(replaces)
    for new, old in replaces.items():
        tokens = [token for token in WORD.finditer(template) if not token["comment"]]
        in_sql = _SqlExtender(template, tokens, columns).splices(new, old)
        template = apply_splices(template, [*in_sql, *_extend_jinja_lists(tokens, new, old)])
    return template


def spelled_like(written: str, new: str, old: str) -> str | None:
    """The new value as the code would see it, if `written` is the old one. The code may fold the case first."""
    for fold in (str, str.lower, str.upper):
        if written == fold(old):
            return fold(new) if fold(new) != written else None
    return None


def _new_literal(token: str, new: str, old: str) -> str | None:
    if token[0] in "'\"":
        spelled = spelled_like(token[1:-1], new, old)
        return spelled and f"{token[0]}{spelled}{token[0]}"
    return new if token == old and NUMBER.fullmatch(old) and NUMBER.fullmatch(new) else None


class _SqlExtender:
    """Finds where a template's SQL tests for the old value, and how to make each place accept the new one too."""

    def __init__(self, template: str, tokens: Sequence[Token], columns: Collection[str] | None) -> None:
        self.template = template
        self.tokens = tokens
        self.words = [token[0].casefold() for token in tokens]
        self.columns = columns

    def splices(self, new: str, old: str) -> Iterator[Splice]:
        for place, token in enumerate(self.tokens):
            literal = None if token[0].startswith('"') else _new_literal(token[0], new, old)
            # A bare number is too common to be taken for the value, unless its column is named.
            if literal is None or place < 2 or (self.columns is None and token[0] == old):
                continue
            if splice := self._extend_at(place, literal):
                yield splice

    def _extend_at(self, place: int, literal: str) -> Splice | None:
        opening = _list_start(self.words, place)
        if opening is not None:
            return self._extend_list(place, opening, literal)
        if self.words[place - 1] == "when" and self.words[place + 1 : place + 2] == ["then"]:
            return self._extend_case(place, literal)
        return self._extend_comparison(place, literal)

    def _extend_list(self, place: int, opening: int, literal: str) -> Splice | None:
        """`IN ('old')` becomes `IN ('old', 'new')`."""
        items = [token[0] for token in self.tokens[opening : _closing_parenthesis(self.words, opening)]]
        if literal in items or not _compares_any_of(self.words, opening - 1, self.columns):
            return None
        end = _item_end(self.tokens, self.words, place)
        cast = self.template[self.tokens[place].end() : end]
        return Splice(end, end, f", {literal}{cast}")

    def _extend_case(self, place: int, literal: str) -> Splice | None:
        """`WHEN 'old' THEN x` gains `WHEN 'new' THEN x`."""
        start = _case_start(self.words, place)
        end = _arm_end(self.words, start + 1, ("end",))
        values = {self.tokens[at + 1][0] for at in range(start, end) if self.words[at] == "when"}
        if literal in values or not _compares_any_of(self.words, self.words.index("when", start), self.columns):
            return None
        return _another_arm(self.template, self.tokens, self.words, place, literal)

    def _extend_comparison(self, place: int, literal: str) -> Splice | None:
        """`= 'old'` becomes `IN ('old', 'new')`."""
        comparison = _comparison(self.words, place)
        if comparison is None:
            return None
        operator, keyword = comparison
        if not _compares_any_of(self.words, operator, self.columns):
            return None
        token = self.tokens[place]
        start = self.tokens[operator].start()
        space = "" if self.template[start - 1].isspace() else " "
        keyword = keyword.upper() if "SELECT" in self.template else keyword
        return Splice(start, token.end(), f"{space}{keyword} ({token[0]}, {literal})")


def _extend_jinja_lists(tokens: Sequence[Token], new: str, old: str) -> Iterator[Splice]:
    """Lists in square brackets, as in `{% set statuses = ['paid', 'shipped'] %}`."""
    for tag in tokens:
        if not tag[0].startswith(("{{", "{%")):
            continue
        for listed in re.finditer(r"(?<![\w\])])\[[^\[\]]*\]", tag[0]):
            yield from _extend_jinja_list(listed[0], tag.start() + listed.start(), new, old)


def _extend_jinja_list(text: str, offset: int, new: str, old: str) -> Iterator[Splice]:
    items = list(JINJA_WORD.finditer(text))
    for item in items:
        literal = _new_literal(item[0], new, old) if item[0][0] in "'\"" else None
        if literal and literal not in (other[0] for other in items):
            end = offset + item.end()
            yield Splice(end, end, f", {literal}")


def _list_start(words: Sequence[str], place: int) -> int | None:
    """The place of the parenthesis of the `IN (...)` of which this is an item."""
    if words[place - 1] not in ("(", ","):
        return None
    depth = 0
    for at in range(place - 1, 0, -1):
        depth += {")": 1, "(": -1}.get(words[at], 0)
        if depth < 0:
            return at if words[at - 1] == "in" and words[at + 1] != "select" else None
    return None


def _closing_parenthesis(words: Sequence[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(words)):
        depth += {"(": 1, ")": -1}.get(words[at], 0)
        if depth == 0:
            return at
    return len(words)


def _item_end(tokens: Sequence[Token], words: Sequence[str], place: int) -> int:
    """After its cast, if it has one."""
    has_cast = words[place + 1 : place + 3] == [":", ":"] and place + 3 < len(tokens)
    return tokens[place + 3 if has_cast else place].end()


def _comparison(words: Sequence[str], place: int) -> tuple[int, str] | None:
    """Where the operator before the value starts, and the keyword that takes its place."""
    if words[place + 1 : place + 2] and words[place + 1] in CONTINUING:
        return None
    operator = words[place - 2] + words[place - 1]
    if operator in ("!=", "<>"):
        return place - 2, "not in"
    if words[place - 1] == "=" and operator not in ("<=", ">=", ":="):
        return (place - 2 if operator == "==" else place - 1), "in"
    return None


def _compares_any_of(words: Sequence[str], operator: int, columns: Collection[str] | None) -> bool:
    """Whether what is compared names one of the columns, or is Jinja, which could stand for any."""
    if columns is None:
        return True
    for word in reversed(words[:operator]):
        if word.strip('"`') in columns or word.startswith("{{"):
            return True
        if word in BOUNDARIES:
            break
    return False


def _case_start(words: Sequence[str], place: int) -> int:
    depth = 0
    for at in range(place, -1, -1):
        depth += {"end": 1, "case": -1}.get(words[at], 0)
        if depth < 0:
            return at
    return 0


def _arm_end(words: Sequence[str], start: int, endings: Collection[str]) -> int:
    depth = 0
    for at in range(start, len(words)):
        if depth == 0 and words[at] in endings:
            return at
        depth += {"case": 1, "end": -1}.get(words[at], 0)
    return len(words) - 1


def _another_arm(template: str, tokens: Sequence[Token], words: Sequence[str], place: int, literal: str) -> Splice:
    """A copy of `WHEN 'old' THEN ...`, laid out as that is."""
    when = tokens[place - 1]
    end = tokens[_arm_end(words, place, ("when", "else", "end")) - 1].end()
    indent = re.search(r"\r?\n[ \t]*\Z", template[: when.start()])
    arm = template[when.start() : tokens[place].start()] + literal + template[tokens[place].end() : end]
    return Splice(end, end, (indent[0] if indent else " ") + arm)

"""Treating a new category value as the old one whose place it took, in lists, comparisons and CASE."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from lineage.fixes.merging import WORD
from lineage.fixes.result import NoDraft

# A value is somebody's data. These characters mean nothing to SQL, Jinja or YAML inside quotes.
PLAIN_VALUE = re.compile(r"[\w .,:/+&()-]{1,100}")
NUMBER = re.compile(r"\d+")
JINJA_WORD = re.compile(r"""'[^']*'|"[^"]*"|\w+|\S""")
# After one of these, the value is only the start of a longer expression.
CONTINUING = ("|", ":", "+", "-", "*", "/", ".")
# What can be between a column and the value that it is compared with does not go past these.
BOUNDARIES = ("and", "or", "where", "on", "when", "then", "else", "select", "having", "qualify", "case")
Splice = tuple[int, int, str]
Token = re.Match[str]


def require_plain(replaces: Mapping[str, str]) -> None:
    if not all(PLAIN_VALUE.fullmatch(value) for pair in replaces.items() for value in pair):
        raise NoDraft("a value has characters that are not safe to write into code")


def extend(template: str, replaces: Mapping[str, str], columns: Collection[str] | None) -> str:
    """`replaces` gives each new value's old one. With `columns`, only comparisons of those are extended."""
    require_plain(replaces)
    for new, old in replaces.items():
        tokens = [token for token in WORD.finditer(template) if not token["comment"]]
        splices = [*_in_sql(template, tokens, new, old, columns), *_in_jinja(tokens, new, old)]
        for start, end, text in sorted(splices, reverse=True):
            template = template[:start] + text + template[end:]
    return template


def spelled_like(written: str, new: str, old: str) -> str | None:
    """The new value as the code would see it, if `written` is the old one. The code may fold the case first."""
    for fold in (str, str.lower, str.upper):
        if written == fold(old):
            return fold(new) if fold(new) != written else None
    return None


def _literal(token: str, new: str, old: str) -> str | None:
    if token[0] in "'\"":
        spelled = spelled_like(token[1:-1], new, old)
        return spelled and f"{token[0]}{spelled}{token[0]}"
    return new if token == old and NUMBER.fullmatch(old) and NUMBER.fullmatch(new) else None


def _in_sql(
    template: str, tokens: Sequence[Token], new: str, old: str, columns: Collection[str] | None
) -> Iterator[Splice]:
    said = [token[0].casefold() for token in tokens]
    is_upper = "SELECT" in template
    for place, token in enumerate(tokens):
        literal = None if token[0].startswith('"') else _literal(token[0], new, old)
        # A bare number is too common to be taken for the value, unless its column is named.
        if literal is None or place < 2 or (columns is None and token[0] == old):
            continue
        if (opening := _list_start(said, place)) is not None:
            listed = [one[0] for one in tokens[opening : _closing(said, opening)]]
            if literal not in listed and _is_about(said, opening - 1, columns):
                end = _item_end(tokens, said, place)
                yield end, end, f", {literal}{template[token.end() : end]}"
        elif said[place - 1] == "when" and said[place + 1 : place + 2] == ["then"]:
            case = _case_start(said, place)
            arms = {tokens[at + 1][0] for at in range(case, _arm_end(said, case + 1, ("end",))) if said[at] == "when"}
            if literal not in arms and _is_about(said, said.index("when", case), columns):
                yield _another_arm(template, tokens, said, place, literal)
        elif (operator := _comparison(said, place)) and _is_about(said, operator[0], columns):
            start = tokens[operator[0]].start()
            space = "" if template[start - 1].isspace() else " "
            keyword = operator[1].upper() if is_upper else operator[1]
            yield start, token.end(), f"{space}{keyword} ({token[0]}, {literal})"


def _in_jinja(tokens: Sequence[Token], new: str, old: str) -> Iterator[Splice]:
    """Lists in square brackets, as in `{% set statuses = ['paid', 'shipped'] %}`."""
    for tag in (token for token in tokens if token[0].startswith(("{{", "{%"))):
        for listed in re.finditer(r"(?<![\w\])])\[[^\[\]]*\]", tag[0]):
            items = list(JINJA_WORD.finditer(listed[0]))
            for item in (item for item in items if item[0][0] in "'\""):
                literal = _literal(item[0], new, old)
                if literal and literal not in (other[0] for other in items):
                    end = tag.start() + listed.start() + item.end()
                    yield end, end, f", {literal}"


def _list_start(said: Sequence[str], place: int) -> int | None:
    """The place of the parenthesis of the `IN (...)` of which this is an item."""
    if said[place - 1] not in ("(", ","):
        return None
    depth = 0
    for at in range(place - 1, 0, -1):
        depth += {")": 1, "(": -1}.get(said[at], 0)
        if depth < 0:
            return at if said[at - 1] == "in" and said[at + 1] != "select" else None
    return None


def _closing(said: Sequence[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(said)):
        depth += {"(": 1, ")": -1}.get(said[at], 0)
        if depth == 0:
            return at
    return len(said)


def _item_end(tokens: Sequence[Token], said: Sequence[str], place: int) -> int:
    """After its cast, if it has one."""
    has_cast = said[place + 1 : place + 3] == [":", ":"] and place + 3 < len(tokens)
    return tokens[place + 3 if has_cast else place].end()


def _comparison(said: Sequence[str], place: int) -> tuple[int, str] | None:
    """Where the operator before the value starts, and the keyword that takes its place."""
    if said[place + 1 : place + 2] and said[place + 1] in CONTINUING:
        return None
    operator = said[place - 2] + said[place - 1]
    if operator in ("!=", "<>"):
        return place - 2, "not in"
    if said[place - 1] == "=" and operator not in ("<=", ">=", ":="):
        return (place - 2 if operator == "==" else place - 1), "in"
    return None


def _is_about(said: Sequence[str], operator: int, columns: Collection[str] | None) -> bool:
    """Whether what is compared names one of the columns, or is Jinja, which could stand for any."""
    if columns is None:
        return True
    for word in reversed(said[:operator]):
        if word.strip('"`') in columns or word.startswith("{{"):
            return True
        if word in BOUNDARIES:
            break
    return False


def _case_start(said: Sequence[str], place: int) -> int:
    depth = 0
    for at in range(place, -1, -1):
        depth += {"end": 1, "case": -1}.get(said[at], 0)
        if depth < 0:
            return at
    return 0


def _arm_end(said: Sequence[str], start: int, endings: Collection[str]) -> int:
    depth = 0
    for at in range(start, len(said)):
        if depth == 0 and said[at] in endings:
            return at
        depth += {"case": 1, "end": -1}.get(said[at], 0)
    return len(said) - 1


def _another_arm(template: str, tokens: Sequence[Token], said: Sequence[str], place: int, literal: str) -> Splice:
    """A copy of `WHEN 'old' THEN ...`, laid out as that is."""
    when = tokens[place - 1]
    end = tokens[_arm_end(said, place, ("when", "else", "end")) - 1].end()
    indent = re.search(r"\r?\n[ \t]*\Z", template[: when.start()])
    arm = template[when.start() : tokens[place].start()] + literal + template[tokens[place].end() : end]
    return end, end, (indent[0] if indent else " ") + arm

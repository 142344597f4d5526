"""Whether a draft would make a column's nulls go unseen, as opposed to bringing its values back."""

import re
from collections import Counter
from collections.abc import Iterator

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.fixes.merging import words
from lineage.fixes.templates import Masked

DEFAULT = "gives its nulls a default"
FILTER = "filters out the rows in which it is null"
FUNCTIONS = ("coalesce", "ifnull", "nvl", "nvl2", "isnull", "zeroifnull", "fillna")
SUSPECT = re.compile(rf"\b({'|'.join(FUNCTIONS)})\b|\bis (not )?null\b|\bnotnull\b", re.IGNORECASE)


def hides_nulls(current: str, candidate: str, column: str, dialect: str | None) -> str | None:
    """How the candidate does, in a way that the current SQL does not."""
    old = Masked(current)
    new = Masked(candidate)
    try:
        added = _masks(new, column, dialect) - _masks(old, column, dialect)
        unseen = [" ".join(one.opaque) for one in (old, new)]
    except SqlglotError:
        # Without a tree there is no telling which column a default is for, so any counts.
        added = Counter()
        unseen = [" ".join(words(text)) for text in (current, candidate)]
    if len(SUSPECT.findall(unseen[1])) > len(SUSPECT.findall(unseen[0])):
        return "adds a default or a test for null in SQL that cannot be parsed"
    return min(added, default=None)


def _masks(masked: Masked, column: str, dialect: str | None) -> Counter[str]:
    return Counter(mask for tree in masked.trees(dialect) for mask in _in_tree(tree, _feeding(tree, column)))


def _feeding(tree: exp.Expr, column: str) -> set[str]:
    """The column's name, and those of all that it is made from."""
    made_from = [(alias.alias.casefold(), _names(alias)) for alias in tree.find_all(exp.Alias)]
    names = {column.casefold().rpartition(".")[2]}
    while more := {source for name, sources in made_from if name in names for source in sources} - names:
        names |= more
    return names


def _names(node: exp.Expr) -> set[str]:
    return {column.name.casefold() for column in node.find_all(exp.Column)}


def _in_tree(tree: exp.Expr, names: set[str]) -> Iterator[str]:
    for node in tree.walk():
        is_test = isinstance(node, exp.Is | exp.NullSafeEQ | exp.NullSafeNEQ) and isinstance(node.expression, exp.Null)
        is_default = isinstance(node, exp.Coalesce | exp.Nvl2) or (
            isinstance(node, exp.Anonymous) and node.name.casefold() in FUNCTIONS
        )
        # `ELSE 'unknown'` catches the nulls without naming them.
        fallback = node.args.get("default") if isinstance(node, exp.Case) else None
        fallback = node.args.get("false") if isinstance(node, exp.If) else fallback
        fallback = node.expressions[-1] if isinstance(node, exp.DecodeCase) else fallback
        has_constant = fallback is not None and not fallback.find(exp.Column, exp.Null)
        has_null_arm = isinstance(node, exp.DecodeCase) and any(isinstance(one, exp.Null) for one in node.expressions)
        if not (is_test or is_default or has_constant or has_null_arm):
            continue
        place = node.find_ancestor(exp.Alias, exp.Where, exp.Having, exp.Qualify, exp.Join, exp.Select)
        if isinstance(place, exp.Alias):
            if place.alias.casefold() in names:
                yield DEFAULT
        elif _names(node) & names:
            yield DEFAULT if isinstance(place, exp.Select) else FILTER

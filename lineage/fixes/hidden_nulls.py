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
NULL_HANDLING = re.compile(rf"\b({'|'.join(FUNCTIONS)})\b|\bis (not )?null\b|\bnotnull\b", re.IGNORECASE)


def hides_nulls(current: str, candidate: str, column: str, dialect: str | None) -> str | None:
    """How the candidate hides the column's nulls, in a way that the current SQL does not. None if it does not."""
    old = Masked(current)
    new = Masked(candidate)
    try:
        added = _count_null_handling(new, column, dialect) - _count_null_handling(old, column, dialect)
        old_unparsed = old.opaque
        new_unparsed = new.opaque
    except SqlglotError:
        # Without a tree there is no telling which column a default is for, so any counts.
        added = Counter()
        old_unparsed = words(current)
        new_unparsed = words(candidate)
    if len(NULL_HANDLING.findall(" ".join(new_unparsed))) > len(NULL_HANDLING.findall(" ".join(old_unparsed))):
        return "adds a default or a test for null in SQL that cannot be parsed"
    return min(added, default=None)


def _count_null_handling(masked: Masked, column: str, dialect: str | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tree in masked.trees(dialect):
        counts.update(_null_handling_in(tree, _upstream_names(tree, column)))
    return counts


def _upstream_names(tree: exp.Expr, column: str) -> set[str]:
    """The column's name, and those of all that it is made from."""
    made_from = [(alias.alias.casefold(), _names(alias)) for alias in tree.find_all(exp.Alias)]
    names = {column.casefold().rpartition(".")[2]}
    while more := {source for name, sources in made_from if name in names for source in sources} - names:
        names |= more
    return names


def _names(node: exp.Expr) -> set[str]:
    return {column.name.casefold() for column in node.find_all(exp.Column)}


def _null_handling_in(tree: exp.Expr, names: set[str]) -> Iterator[str]:
    """DEFAULT or FILTER, for each place that handles the nulls of one of these columns."""
    for node in filter(_handles_nulls, tree.walk()):
        place = node.find_ancestor(exp.Alias, exp.Where, exp.Having, exp.Qualify, exp.Join, exp.Select)
        if isinstance(place, exp.Alias):
            if place.alias.casefold() in names:
                yield DEFAULT
        elif _names(node) & names:
            yield DEFAULT if isinstance(place, exp.Select) else FILTER


def _handles_nulls(node: exp.Expr) -> bool:
    if isinstance(node, exp.Is | exp.NullSafeEQ | exp.NullSafeNEQ):
        return isinstance(node.expression, exp.Null)
    if isinstance(node, exp.Coalesce | exp.Nvl2):
        return True
    if isinstance(node, exp.Anonymous):
        return node.name.casefold() in FUNCTIONS
    if isinstance(node, exp.DecodeCase) and any(isinstance(argument, exp.Null) for argument in node.expressions):
        return True
    # `ELSE 'unknown'` catches the nulls without naming them.
    fallback = _else_branch(node)
    return fallback is not None and not fallback.find(exp.Column, exp.Null)


def _else_branch(node: exp.Expr) -> exp.Expr | None:
    branch: exp.Expr | None = None
    if isinstance(node, exp.Case):
        branch = node.args.get("default")
    elif isinstance(node, exp.If):
        branch = node.args.get("false")
    elif isinstance(node, exp.DecodeCase):
        branch = node.expressions[-1]
    return branch

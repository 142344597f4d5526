"""What a language model's version of a SQL file must keep, before it may be tried. Nobody has vouched for it."""

from collections import Counter
from collections.abc import Iterator

from jinja2 import Environment, TemplateError
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.fixes.diffs import BOM, line_ending
from lineage.fixes.goals import Goal
from lineage.fixes.hidden_nulls import hides_nulls
from lineage.fixes.merging import WORD, words
from lineage.fixes.result import NoDraft
from lineage.fixes.templates import Masked
from lineage.sql.guard import cte_references

# Each can bring a figure within its bounds, or turn a null into text, and repair nothing.
COSMETIC = (
    *(exp.Limit, exp.Fetch, exp.TableSample, exp.Greatest, exp.Least, exp.Rand, exp.Uuid),
    *(exp.Concat, exp.ConcatWs, exp.Values),
)


def validate_rewrite(current: str, written: str, goal: Goal, dialect: str | None) -> str:
    """The written text, in the file's own line endings. Raises NoDraft, which never quotes it."""
    ending = line_ending(current)
    text = written.removeprefix(BOM).replace("\r\n", "\n").rstrip().replace("\n", ending)
    text = BOM * current.startswith(BOM) + text + current[len(current.rstrip()) :]
    try:
        objection = next(_objections(current, text, goal, dialect), None)
    except (SqlglotError, TemplateError, RecursionError):
        objection = "cannot be parsed"
    if objection:
        raise NoDraft(f"Its SQL {objection}.")
    return text


def _objections(current: str, text: str, goal: Goal, dialect: str | None) -> Iterator[str]:
    """Each completes "Its SQL". Only the first may be taken, since later ones rely on the earlier checks."""
    yield from _objections_to_text(current, text, goal, dialect)
    old = _statements(current, dialect)
    new = _statements(text, dialect)
    if list(map(_statement_around_select, old)) != list(map(_statement_around_select, new)):
        yield "is not the same single SELECT"
    for before, after in zip(old, new, strict=True):
        if _comments(text, after) - _comments(current, before):
            yield "adds a comment, and a model's prose stays out of plans"
        yield from _objections_to_query(before, after, goal)


def _objections_to_text(current: str, text: str, goal: Goal, dialect: str | None) -> Iterator[str]:
    if not all(character.isprintable() or character in "\r\n\t" for character in set(text) - set(current)):
        yield "holds characters that a reviewer would not see"
    if not words(text) or words(text) == words(current):
        yield "is empty, or changes nothing"
    if _jinja(text) != _jinja(current):
        yield "changes the Jinja, or SQL inside a Jinja block, which a trial cannot vouch for"
    if goal.column and (how := hides_nulls(current, text, goal.column, dialect)):
        yield f"would hide the nulls in {goal.column} and not cure them, as it {how}"


def _objections_to_query(before: exp.Expr, after: exp.Expr, goal: Goal) -> Iterator[str]:
    if _sources(after) - _sources(before):
        yield "reads something that the file does not"
    # It may bring back the columns that the goal asks for, and no others.
    restored = set(goal.columns) - set(_outputs(before))
    if [name for name in _outputs(after) if name not in restored] != _outputs(before):
        yield "changes the output columns"
    if _cosmetics(after) - _cosmetics(before):
        yield "adds a constant, a limit, a clamp or the like, which can hide the symptom"
    if goal.column and not _made_from(before, goal.column) & _made_from(after, goal.column):
        yield f"makes {goal.column} from other columns"


def _statements(template: str, dialect: str | None) -> list[exp.Expr]:
    return [tree for tree in Masked(template).trees(dialect) if not isinstance(tree, exp.Semicolon)]


def _jinja(template: str) -> list[str]:
    """By Jinja's own lexer, since a hook's text can hold braces. A trial runs only one branch of a block."""
    tokens = [(kind, value) for _, kind, value in Environment().lex(template)]
    blocks = [at for at, (kind, _) in enumerate(tokens) if kind == "block_begin"] or [0]
    return [
        value.strip()
        for at, (kind, value) in enumerate(tokens)
        if kind != "whitespace" and (kind != "data" or blocks[0] < at < blocks[-1])
    ]


def _query(tree: exp.Expr) -> exp.Expr | None:
    return tree.expression if isinstance(tree, exp.Create | exp.Insert) else tree


def _statement_around_select(tree: exp.Expr) -> object:
    """All of a statement but its SELECT. A trial would leave out the `INSERT INTO`, and a pull request would not."""
    if isinstance(tree, exp.Query):
        return bool(tree.find(exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock))
    return type(tree), {key: value for key, value in tree.args.items() if value is not _query(tree)}


def _comments(text: str, tree: exp.Expr) -> set[str]:
    parsed = {comment.strip() for node in tree.walk() for comment in node.comments or ()}
    return parsed | {word[0].strip() for word in WORD.finditer(text) if word["comment"]}


def _sources(tree: exp.Expr) -> set[str]:
    """The tables, files and table functions that it reads."""
    query = _query(tree)
    ctes = cte_references(query) if isinstance(query, exp.Query) else set()
    tables = {_full_name(table) for table in tree.find_all(exp.Table) if id(table) not in ctes}
    return tables | {call.sql() for call in tree.find_all(exp.Func) if call.key.startswith("read")}


def _full_name(table: exp.Table) -> str:
    parts = [table.args.get(key) for key in ("catalog", "db", "this")]
    return repr([part.sql() for part in parts if part])


def _outputs(tree: exp.Expr) -> list[str]:
    query = _query(tree)
    return [name.casefold() for name in query.named_selects] if isinstance(query, exp.Query) else []


def _cosmetics(tree: exp.Expr) -> Counter[str]:
    counts: Counter[str] = Counter()
    for node in tree.find_all(*COSMETIC):
        counts[node.sql() if isinstance(node, exp.Limit | exp.Fetch) else node.key] += 1
    for alias in tree.find_all(exp.Alias):
        if not alias.find(exp.Column, exp.Star):
            counts[alias.alias.casefold()] += 1
    # A constant in one branch is a clamp by another name.
    for conditional in tree.find_all(exp.If, exp.Case):
        for key in ("true", "false", "default"):
            branch = conditional.args.get(key)
            if branch and not branch.find(exp.Column, exp.Null):
                counts["branch"] += 1
    return counts


def _made_from(tree: exp.Expr, column: str) -> set[str]:
    aliases = [alias for alias in tree.find_all(exp.Alias) if alias.alias.casefold() == column]
    return {used.name.casefold() for alias in aliases for used in alias.find_all(exp.Column)} or {column}

"""Turns numbers stored as text, and the fields of JSON and structs, into columns of their source.

A model's `CAST(amount AS DOUBLE)` or `payload ->> 'status'` is moved up to the source ("lifted"), and the result is
passed down to where the expression was. The value can then be judged by day, and patched, like any other column.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from lineage.investigation.model_sql.steps import Parsed, Step, Use, is_cast
from lineage.sql.dialects import Dialect
from lineage.sql.quoting import identifier

MAX_PARSED_COLUMNS = 40
JSON_TEXT_FIELDS = (exp.JSONExtractScalar, exp.JSONBExtractScalar)
NUMBER_TYPES = exp.DataType.NUMERIC_TYPES - {exp.DType.MONEY, exp.DType.SMALLMONEY, exp.DType.BIT}
# Only a function that returns null for null can be moved past an outer join.
NULL_PRESERVING = (
    *JSON_TEXT_FIELDS,
    *(exp.JSONExtract, exp.JSONBExtract, exp.ParseJSON, exp.Dot, exp.Paren, exp.ToNumber, exp.Nullif),
    *(exp.Trim, exp.Replace, exp.RegexpReplace, exp.RegexpExtract, exp.Substring, exp.SplitPart),
)
INTERMEDIATE_TYPES = (*NUMBER_TYPES, *exp.DataType.TEXT_TYPES, exp.DType.JSON, exp.DType.JSONB)
NUMBER_PATTERN = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"


class Extraction(NamedTuple):
    """An expression that takes a number, or a text field, out of one column."""

    expression: exp.Expr
    is_number: bool


def lift_parsed_columns(models: Iterable[Step], dialect: Dialect) -> None:
    """Inputs go first, because a model may cast the text that an earlier one took out of JSON."""
    done: set[Step] = set()

    def lift_all(step: Step) -> None:
        if step in done:
            return
        done.add(step)
        for source in step.inputs.values():
            lift_all(source)
        if step.is_recursive:
            return
        for column in list(step.find_all(exp.Column)):
            # An earlier lift may have replaced the expression that this column was in.
            if column.root() is step.query:
                _lift(step, column, dialect)

    for model in models:
        lift_all(model)


def _lift(step: Step, column: exp.Column, dialect: Dialect) -> None:
    extraction = _find_extraction(column)
    input_step = step.input_for(column)
    if extraction is None or input_step is None or _is_grouped_by(column):
        return
    chain = _pass_through_chain(Use(input_step, column.name))
    if not chain or not _can_lift_to(chain[-1], extraction, column):
        return
    if name := _add_to_chain(chain, extraction, dialect):
        extraction.expression.replace(exp.column(identifier(name), column.args["table"].copy()))
        step.forget_analysis()


def _can_lift_to(source: Use, extraction: Extraction, column: exp.Column) -> bool:
    stored = source.step.stored(source.column)
    if stored is None or stored.form or len(source.step.parsed) >= MAX_PARSED_COLUMNS:
        return False
    if stored.holds == "other":
        # A direct cast of an unknown type to a number is a conversion, and parses nothing.
        expression = extraction.expression
        return not (extraction.is_number and isinstance(expression, exp.Cast) and expression.this is column)
    return stored.holds == "text"


def _add_to_chain(chain: list[Use], extraction: Extraction, dialect: Dialect) -> str | None:
    """Adds the parsed column to each step of the chain, and returns its name. None if that name is taken."""
    template = extraction.expression.copy()
    if extraction.is_number:
        template = _as_try_cast(template, dialect)
    source, base = chain[-1]
    steps = [use.step for use in chain]
    name = _find_same_column(source, base, template) or _new_name(base, extraction.expression, steps)
    if any(name in step.real_columns for step in steps):
        return None
    for step, column in chain:
        if name in step.parsed:
            continue
        if step is not source:
            _select_beside(step, column, name)
        step.add_parsed(name, Parsed(column, template, extraction.is_number), dialect)
        step.forget_analysis()
    return name


def _find_same_column(source: Step, base: str, template: exp.Expr) -> str | None:
    for name, parsed in source.parsed.items():
        if parsed.base == base and parsed.is_like(template):
            return name
    return None


def _find_extraction(column: exp.Column) -> Extraction | None:
    """Looks outwards from the column, for an expression that makes a number or a field of it and of nothing else."""
    field = None
    node: exp.Expr = column
    while parent := _enclosing_expression(node, column):
        if _gives_a_number(parent):
            return Extraction(parent, is_number=True)
        is_text_in_struct = isinstance(parent, exp.Dot) and _is_compared_with_text(parent)
        if is_text_in_struct or isinstance(parent, (*JSON_TEXT_FIELDS, exp.Case)):
            field = parent
        node = parent
    return Extraction(field, is_number=False) if field else None


def _gives_a_number(node: exp.Expr) -> bool:
    if isinstance(node, exp.Dot):
        # The type of a struct's field is not known, so its use must show it.
        return isinstance(node.parent, exp.Sum | exp.Avg | exp.Mul | exp.Div | exp.Add)
    return isinstance(node, exp.ToNumber) or is_cast(node, *NUMBER_TYPES)


def _enclosing_expression(node: exp.Expr, column: exp.Column) -> exp.Expr | None:
    """The next expression around `node`, if that can be lifted too."""
    parent = _enclosing_guard(node) or _enclosing_function(node)
    if parent is None or parent.find(exp.AggFunc, exp.Window, exp.Query):
        return None
    return parent if all(other == column for other in parent.find_all(exp.Column)) else None


def _enclosing_function(node: exp.Expr) -> exp.Expr | None:
    parent = node.parent
    keeps_null = isinstance(parent, NULL_PRESERVING) or is_cast(parent, *INTERMEDIATE_TYPES)
    return parent if keeps_null and node.arg_key == "this" else None


def _enclosing_guard(node: exp.Expr) -> exp.Case | None:
    """The CASE in `CASE WHEN payload looks like JSON THEN its field END`."""
    if not isinstance(node.parent, exp.If) or node.arg_key != "true" or not node.find(*JSON_TEXT_FIELDS):
        return None
    case = node.parent.parent
    if not isinstance(case, exp.Case) or len(case.args["ifs"]) != 1:
        return None
    return case if isinstance(case.args.get("default"), exp.Null | None) else None


def _is_grouped_by(column: exp.Column) -> bool:
    select = column.find_ancestor(exp.Select)
    group = select.args.get("group") if select else None
    return group is not None and column in group.expressions


def _is_compared_with_text(node: exp.Expr) -> bool:
    test = node.parent
    return isinstance(test, exp.EQ | exp.NEQ | exp.In) and any(part.is_string for part in test.iter_expressions())


def _pass_through_chain(start: Use) -> list[Use]:
    """The column in each step up to the source, if every step passes it on unchanged. Otherwise empty."""
    chain = [start]
    while (step := chain[-1].step).query is not None:
        expressions = step.expressions(chain[-1].column)
        is_plain = isinstance(step.query, exp.Select) and not step.is_grouped and not step.is_recursive
        if not is_plain or len(expressions) != 1 or not isinstance(expressions[0], exp.Column):
            return []
        above = step.input_for(expressions[0])
        if above is None:
            return []
        chain.append(Use(above, expressions[0].name))
    return chain


def _select_beside(step: Step, column: str, name: str) -> None:
    """Makes the step pass `name` on, from the same input as `column`."""
    [passed_on] = step.expressions(column)
    value = exp.column(identifier(name), passed_on.args["table"].copy())
    step.branches[0].append("expressions", exp.Alias(this=value, alias=identifier(name)))


def _new_name(base: str, expression: exp.Expr, steps: list[Step]) -> str:
    """Such as `payload_status`, or `parsed_amount`."""
    keys = [key.name for key in expression.find_all(exp.JSONPathKey, bfs=False)]
    keys += [dot.name for dot in expression.find_all(exp.Dot)]
    keys += [field.expression.name for field in expression.find_all(exp.JSONBExtractScalar)]
    # The original name comes last, because the last word says whether it is a key or an amount.
    stem = re.sub(r"\W+", "_", f"{base}_{keys[-1]}" if keys else f"parsed_{base}").casefold().strip("_")[:50]
    names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, 2 * MAX_PARSED_COLUMNS))
    return next(name for name in names if all(name not in step.columns for step in steps))


def _as_try_cast(expression: exp.Expr, dialect: Dialect) -> exp.Expr:
    """A lifted cast runs on every row, even those that the model filters out, so it must give null and not fail."""
    if type(expression) is not exp.Cast or dialect.name == "sqlite":
        return expression
    if dialect.name in ("duckdb", "bigquery"):
        return exp.TryCast(this=expression.this, to=expression.to)
    text = exp.Trim(this=exp.cast(expression.this.copy(), "text"))
    is_number = exp.RegexpLike(this=text, expression=exp.Literal.string(f"^{NUMBER_PATTERN}$"))
    return exp.case().when(is_number, expression)

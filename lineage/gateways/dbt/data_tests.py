"""What a generic dbt test demands, from its name and arguments. DataHub and dbt's manifest both give those."""

import ast
import math
import re
from collections.abc import Mapping

from lineage.core.observations import Rule

# DataHub names a test after its package, macro, model and column, joined by underscores.
MACRO = re.compile(
    r"(?:source_|dbt_utils[._]|dbt_expectations[._])*"
    r"(unique_combination_of_columns|expect_compound_columns_to_be_unique|expect_column_values_to_be_unique|unique"
    r"|expect_column_values_to_not_be_null|not_null|expect_column_values_to_be_in_set|accepted_values"
    r"|expect_column_values_to_be_between|accepted_range|relationships)(?:_|$)"
)
COLUMN = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([\w$]+)')
# With one of these, a test covers only some rows, or tolerates some failures.
NARROWING = ("where", "row_condition", "from_condition", "to_condition", "group_by", "group_by_columns", "at_least")
MAX_ARGUMENT_LENGTH = 20_000


def rule_of(test: str, arguments: Mapping[str, object], *, exact: bool = True) -> Rule | None:
    """None unless a Rule says exactly what the test does. The caller adds the tables of `relationships`.

    `test` is the name of its macro, or, if not `exact`, a name that starts with that.
    """
    match = MACRO.fullmatch(test.casefold()) if exact else MACRO.match(test.casefold())
    if match is None or any(_value(arguments.get(name)) for name in NARROWING):
        return None
    macro = match[1]
    if macro in ("unique_combination_of_columns", "expect_compound_columns_to_be_unique"):
        return _unique_combination(arguments)
    column = _column(arguments.get("column_name"))
    return _rule_on_column(macro, column, arguments) if column else None


def _unique_combination(arguments: Mapping[str, object]) -> Rule | None:
    listed = _value(arguments.get("combination_of_columns") or arguments.get("column_list"))
    columns = tuple(_column(name) for name in listed) if isinstance(listed, list | tuple) else ()
    return Rule("unique", columns) if columns and all(columns) else None


def _rule_on_column(macro: str, column: str, arguments: Mapping[str, object]) -> Rule | None:
    if macro.endswith("unique"):
        return Rule("unique", (column,))
    if macro.endswith("null"):
        return Rule("not_null", (column,))
    if macro == "relationships":
        parent_column = _column(arguments.get("field"))
        return Rule("relationships", (column,), parent_column=parent_column) if parent_column else None
    if macro in ("accepted_values", "expect_column_values_to_be_in_set"):
        return _accepted_values(column, _value(arguments.get("values") or arguments.get("value_set")))
    return _range(column, arguments)


def parse_ref(argument: object) -> tuple[str, ...]:
    """The call in a `to` or `model` argument, such as ("ref", "orders") or ("source", "raw", "orders")."""
    call = re.search(r"\b(ref|source)\s*\(([^()]*)\)", str(argument)[:MAX_ARGUMENT_LENGTH])
    names = re.findall(r"""(?:^|,)\s*['"]([^'"]+)['"]""", call[2]) if call else []
    return (call[1], *names) if call and names else ()


def _accepted_values(column: str, values: object) -> Rule | None:
    if not isinstance(values, list | tuple) or not values:
        return None
    if not all(isinstance(value, str | int | float) and "{{" not in str(value) for value in values):
        return None
    texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in values)
    return Rule("accepted_values", (column,), values=tuple(texts))


def _range(column: str, arguments: Mapping[str, object]) -> Rule | None:
    if _value(arguments.get("inclusive")) is False or _value(arguments.get("strictly")):
        return None
    bounds: list[float | None] = []
    for name in ("min_value", "max_value"):
        bound = _value(arguments.get(name))
        if bound is None:
            bounds.append(None)
        elif isinstance(bound, int | float) and abs(bound) < 1e300 and math.isfinite(bound):
            bounds.append(float(bound))
        else:
            # A date, another column or a SQL expression.
            return None
    return None if bounds == [None, None] else Rule("range", (column,), min=bounds[0], max=bounds[1])


def _column(given: object) -> str:
    """Empty for an expression, such as `a || '-' || b`."""
    match = COLUMN.fullmatch(given.strip()) if isinstance(given, str) else None
    return "".join(match.groups("")).casefold() if match else ""


def _value(given: object) -> object:
    """DataHub holds each argument as Python prints it."""
    if not isinstance(given, str) or len(given) > MAX_ARGUMENT_LENGTH:
        return given
    if given in ("true", "false"):
        return given == "true"
    try:
        return ast.literal_eval(given)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return given

"""A test's rule as SQL, so that it can be repeated on any step."""

import math

from lineage.core.observations import Rule
from lineage.investigation.model_sql.origins import is_number
from lineage.investigation.model_sql.steps import Step, Use
from lineage.sql.dialects import Dialect


def rule_label(rule: Rule) -> str:
    """Such as `unique(order_id)`."""
    return f"{rule.type}({', '.join(rule.columns)})"


def failing_rows(dialect: Dialect, step: Step, rule: Rule) -> str:
    """An aggregate that counts the failing rows. Empty for a rule that needs another table."""
    names = [dialect.name_of(column) for column in rule.columns]
    if rule.type == "unique":
        parts = (f"COALESCE({dialect.as_text.format(name)}, '')" for name in names)
        key = names[0] if len(names) == 1 else " || '|' || ".join(parts)
        return f"COUNT({key}) - COUNT(DISTINCT {dialect.spillable.format(key)})"
    condition = violation(dialect, step, rule)
    return f"COUNT(CASE WHEN {condition} THEN 1 END)" if condition else ""


def violation(dialect: Dialect, step: Step, rule: Rule) -> str:
    """A condition that selects the failing rows. Empty for `unique` and `relationships`, which depend on other rows."""
    name = dialect.name_of(rule.columns[0])
    if rule.type == "not_null":
        return f"{name} IS NULL"
    if rule.type == "accepted_values" and rule.values:
        return f"{dialect.as_text.format(name)} NOT IN ({', '.join(map(dialect.text, rule.values))})"
    if rule.type == "range" and is_number(Use(step, rule.columns[0])):
        bounds = (("<", rule.min), (">", rule.max))
        tests = [f"{name} {sign} {bound!r}" for sign, bound in bounds if bound is not None and math.isfinite(bound)]
        return f"({' OR '.join(tests)})" if tests else ""
    return ""

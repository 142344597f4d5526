"""Following a column up through the steps: where its values come from, and what it holds."""

from collections.abc import Iterable

from sqlglot import exp

from lineage.core.inquiry import Form
from lineage.core.walk import Walk
from lineage.investigation.model_sql.steps import Step, Use, aggregates, is_cast
from lineage.sql.names import BIRTH, time_rank, words_of

TO_DATE = (exp.Date, exp.TsOrDsToDate, exp.StrToDate)
TO_TIME = (exp.StrToTime, exp.UnixToTime, exp.TimeStrToTime)
TRUNCATIONS = (exp.DateTrunc, exp.TimestampTrunc)
KEEPS_FORM = (exp.Min, exp.Max, exp.Paren, exp.AnyValue, exp.Coalesce)
ARITHMETIC = (exp.Sum, exp.Count, exp.Avg, exp.Mul, exp.Div, exp.Round)


def upstream_columns(start: Use) -> list[Use]:
    """The column, and every column upstream whose values flow into it, nearest first."""
    return Walk([start], lambda use: use.step.value_uses(use.column)).visited


def origins(start: Use) -> list[Use]:
    """The columns of source tables whose values flow into this one."""
    return [use for use in upstream_columns(start) if use.step.query is None]


def expressions_behind(start: Use) -> list[exp.Expr]:
    """Every expression that the column's values pass through, nearest first."""
    return [expression for use in upstream_columns(start) for expression in use.step.expressions(use.column)]


def steps_above(starts: Iterable[Step]) -> list[Step]:
    """These steps, and every step upstream of them."""
    return Walk(starts, lambda step: step.inputs.values()).visited


def tables_above(step: Step) -> frozenset[Step]:
    """The steps upstream of this one that have a stored table."""
    return frozenset(other for other in steps_above(step.inputs.values()) if other.table and other is not step)


def is_aggregated(start: Use) -> bool:
    """Whether its values were summed or picked from many rows on the way, as `first_ordered_at` is."""
    return any(aggregates(expression) for expression in expressions_behind(start))


def is_picked(start: Use) -> bool:
    """Whether this time was picked from many rows, as a customer's first order is. Such a time does not date a row."""
    if any(_is_a_calendar(use) for use in upstream_columns(start)):
        return False

    def upstream(use: Use) -> list[Use]:
        return [] if _is_aggregate(use) or use.step.is_grouped else use.step.value_uses(use.column)

    ends = [use for use in Walk([start], upstream).visited if not upstream(use)]
    return all(_is_aggregate(use) for use in ends)


def _is_aggregate(use: Use) -> bool:
    return any(aggregates(expression) for expression in use.step.expressions(use.column))


def _is_a_calendar(use: Use) -> bool:
    """A date spine counts up from a first day. It dates its rows even if that day is the earliest of some rows."""
    counters = (exp.GenerateSeries, exp.GenerateDateArray, exp.Explode, exp.Unnest, exp.RowNumber)
    return use.step.is_recursive or any(expression.find(*counters) for expression in use.step.expressions(use.column))


def is_number(start: Use) -> bool:
    step, column = start
    if stored := step.stored(column):
        return stored.holds == "number"
    for expression in step.expressions(column)[:1]:
        if isinstance(expression, exp.Column):
            return any(is_number(use) for use in step.uses_in(expression) if use.step is not step)
        return expression.find(*ARITHMETIC) is not None
    return False


def time_form_of(start: Use) -> Form | None:
    """How the column stores times. None if it is not known to be a time column."""
    step, column = start
    stored = step.stored(column)
    if stored and (stored.form or step.query is None):
        return stored.form
    expressions = step.expressions(column)
    return _form_of_expression(step, expressions[0]) if expressions else None


def time_columns(step: Step) -> list[str]:
    """The step's date and time columns. The one that best dates its rows comes first."""
    timed = [
        column for column in step.columns if time_form_of(Use(step, column)) and not BIRTH.search(words_of(column))
    ]
    return sorted(timed, key=time_rank)


def _form_of_expression(step: Step, expression: exp.Expr) -> Form | None:
    if isinstance(expression, exp.Column):
        uses = [use for use in step.uses_in(expression) if use.step is not step]
        return time_form_of(uses[0]) if uses else None
    if isinstance(expression, KEEPS_FORM + TRUNCATIONS):
        return _form_of_expression(step, expression.this)
    if isinstance(expression, TO_TIME):
        return "plain_time"
    if isinstance(expression, TO_DATE) or is_cast(expression, "date"):
        return "date"
    if is_cast(expression, "timestamp", "timestampntz", "datetime"):
        return "plain_time"
    return None

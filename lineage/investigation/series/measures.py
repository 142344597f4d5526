"""The number that was asked about, as aggregates of its table by day."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from lineage.core.graph import Graph, Trace
from lineage.core.inquiry import Answer
from lineage.core.observations import Rule
from lineage.core.walk import Walk
from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import expressions_behind, is_number, time_form_of, upstream_columns
from lineage.investigation.model_sql.queries import Queries, Variant
from lineage.investigation.model_sql.rule_sql import failing_rows, rule_label
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.series.days import UNDATED, Series
from lineage.investigation.series.period import Period, bucket_of, since
from lineage.sql.clocks import Clock, clock_of
from lineage.sql.dialects import Dialect
from lineage.sql.names import RATIO_NAME, is_calendar_part, is_key_name

# Postgres takes 1,664 values in a SELECT, and 1,600 columns in a table.
MAX_MEASURES = 1650
AVERAGES = (exp.Avg, exp.Median, exp.PercentileCont)
DIVISIONS = (exp.Div, exp.SafeDivide)


@dataclass(frozen=True)
class Measure:
    """One aggregate of the table, such as the total of a column."""

    column: str | None
    label: str
    aggregate: str
    needs: tuple[str, ...] = ()
    # Its days add up to a total; otherwise they are averaged.
    adds_up: bool = True
    # It counts the rows that fail a test.
    is_test: bool = False
    is_amount: bool = False
    # It counts the rows in which its column is not null.
    counts_values: bool = False
    # It accumulates over days, as a month to date does, so it has no usual size.
    is_running: bool = False

    def over(self, series: Series, days: Sequence[int]) -> float:
        """Its total, or its average, over these days."""
        if self.adds_up:
            return sum(series.get(day, 0.0) for day in days)
        values = [series[day] for day in days if series.get(day)]
        return sum(values) / len(values) if values else 0.0


ROW_COUNT = Measure(None, "the number of rows", "COUNT(*)")


@dataclass(frozen=True)
class Reading:
    """The value of each measure by day, and the query that gave it."""

    series: dict[Measure, Series]
    sql: str

    @property
    def buckets(self) -> list[int]:
        """The days, and other buckets, that have rows."""
        return list(next(iter(self.series.values())))


@dataclass(frozen=True)
class Number:
    """What is being investigated: some measures of one table, and how its rows are sorted into days."""

    step: Step
    measures: tuple[Measure, ...]
    time_column: str | None
    queries: Queries
    period: Period
    # Days before `start` share the bucket OLD. For a large table, `skips_old` leaves them out.
    start: int
    skips_old: bool = False
    # Set if its rows are dated by the last day of their week or month. They are then counted on the first.
    ends: Literal["week", "month", None] = None

    @property
    def value_measures(self) -> list[Measure]:
        """Those that are not counts of a test's failing rows. The first is the main one."""
        return [measure for measure in self.measures if not measure.is_test]

    @property
    def clock(self) -> Clock | None:
        dialect = self.queries.dialect
        clock = clock_for(dialect, self.step, self.time_column)
        if clock is None or self.ends is None:
            return clock
        week_start = dialect.day.format(dialect.plus_seconds.format(clock.utc, -6 * 24 * 3600))
        return Clock(dialect, "date", week_start if self.ends == "week" else dialect.month.format(clock.day))

    @property
    def columns(self) -> list[str]:
        needed = [column for measure in self.measures for column in measure.needs]
        return list(dict.fromkeys([*needed, *filter(None, [self.time_column])]))

    def query(self, variant: Variant) -> str:
        clock = self.clock
        day = self.period.bucket(clock, self.start) if clock else "NULL"
        values = ", ".join(measure.aggregate for measure in self.measures)
        where = f" WHERE {since(clock, self.start)}" if clock and self.skips_old else ""
        grouping = " GROUP BY 1 ORDER BY 1" if clock else ""
        steps = self.queries.with_steps({self.step: self.columns}, variant)
        return f"{steps}\nSELECT {day} AS on_day, {values}\nFROM {self.queries.name(self.step)}{where}{grouping}"

    def query_for_people(self, measure: Measure, variant: Variant, days: Sequence[int]) -> str:
        """A simpler query for one measure, to show in the evidence."""
        clock = self.clock
        columns = [*measure.needs, *filter(None, [self.time_column])]
        steps = self.queries.with_steps({self.step: columns}, variant)
        source = self.queries.name(self.step)
        if clock is None or not days:
            return f"{steps}\nSELECT {measure.aggregate} FROM {source}"
        where = since(clock, min(days))
        select = f"SELECT {clock.day} AS on_day, {measure.aggregate}"
        return f"{steps}\n{select}\nFROM {source} WHERE {where} GROUP BY 1 ORDER BY 1"

    def read(self, answer: Answer) -> Reading:
        series: dict[Measure, Series] = {measure: {} for measure in self.measures}
        for day, *values in answer.rows:
            for measure, value in zip(self.measures, values, strict=True):
                series[measure][bucket_of(day) if self.time_column else UNDATED] = to_float(value)
        return Reading(series, answer.sql)


def clock_for(dialect: Dialect, step: Step, column: str | None) -> Clock | None:
    form = time_form_of(Use(step, column)) if column else None
    return clock_of(dialect, dialect.name_of(column), form) if column and form else None


def measures_of(
    graph: Graph, dialect: Dialect, step: Step, column: str | None, failed: Sequence[Rule]
) -> list[Measure]:
    """The measures of a column, or of the whole table if `column` is None. Those of the `failed` tests come first."""
    tests = [_measure_of_test(dialect, step, rule) for rule in failed if set(rule.columns) <= set(step.columns)]
    tests = [test for test in tests if test.aggregate]
    if column is None:
        return [*tests, *_table_measures(graph, dialect, step)][:MAX_MEASURES]
    tests = [test for test in tests if column in test.needs]
    return [*tests, *_column_measures(graph, dialect, step, column)]


def _table_measures(graph: Graph, dialect: Dialect, step: Step) -> list[Measure]:
    """Every amount, the number of rows, and the number of non-null values of each other column."""
    measures = [_measure_of_column(graph, dialect, step, name) for name in step.real_columns if step.stored(name)]
    amounts = [measure for measure in measures if measure.is_amount]
    counts = [measure for measure in measures if not measure.is_amount]
    # A total of money says more than a count that moved with it.
    amounts.sort(key=lambda measure: (not measure.adds_up, step.is_integer(measure.needs[0])))
    return [*amounts, ROW_COUNT, *counts]


def _column_measures(graph: Graph, dialect: Dialect, step: Step, column: str) -> list[Measure]:
    measure = _measure_of_column(graph, dialect, step, column)
    if measure.is_amount:
        return [measure]
    measures = [ROW_COUNT, measure]
    stored = step.stored(column)
    if stored and stored.holds != "other":
        label = f"the number of different values of {column}"
        distinct = f"COUNT(DISTINCT {dialect.spillable.format(dialect.name_of(column))})"
        measures.append(Measure(column, label, distinct, (column,), adds_up=False))
    return measures


def is_amount(step: Step, column: str) -> bool:
    """Whether it is a number that makes sense to add up or average. An id or a year is not."""
    use = Use(step, column)
    if not is_number(use) or time_form_of(use):
        return False
    stored = step.stored(column)
    is_label = is_key_name(column) or (is_calendar_part(column) and (stored is None or stored.whole))
    return not is_label or _is_totalled(use)


def _is_totalled(start: Use) -> bool:
    return any(expression.find(exp.Sum, exp.Count, exp.Avg) for expression in expressions_behind(start))


def why_only_counted(graph: Graph, step: Step, column: str) -> str:
    """Says why an amount was not added up, so that nothing is known of its values. Empty if it was."""
    stored = step.stored(column)
    if is_amount(step, column) and is_sensitive(graph, Use(step, column)):
        return f"{column} is sensitive, so its values were only counted, and not added up."
    if stored and stored.holds == "other" and _is_totalled(Use(step, column)):
        return f"{column} has a type that Headwater cannot add up, so its values were only counted."
    return ""


def is_sensitive(graph: Graph, start: Use) -> bool:
    """A label on any column upstream counts, so that SQL cannot hide a sensitive column by renaming it."""
    fields = []
    unfollowed = []
    for step, column in upstream_columns(start):
        if step.table and step.asset in graph.assets:
            field = (step.asset, step.real_column(column))
            fields.append(field)
            if step.query is None:
                unfollowed.append(field)
    # Where no SQL was followed, the catalog's column lineage leads further up.
    fields += Walk(unfollowed, lambda field: _upstream_in_catalog(graph, *field)).visited
    return any(_has_sensitive_label(graph, urn, column) for urn, column in fields)


def _upstream_in_catalog(graph: Graph, urn: str, column: str) -> list[tuple[str, str]]:
    fields = []
    for source, _, trace in graph.sources(urn, Trace(column, exact=True)):
        if trace.column and graph.had_column(source, trace.column):
            fields.append((source, trace.column))
    return fields


def _has_sensitive_label(graph: Graph, urn: str, column: str) -> bool:
    asset = graph.assets[urn]
    labelled = [field.name for field in asset.columns if field.sensitive]
    # A label may be on one field of a struct.
    return asset.sensitive or any(name == column or name.startswith(f"{column}.") for name in labelled)


def _measure_of_column(graph: Graph, dialect: Dialect, step: Step, column: str) -> Measure:
    name = dialect.name_of(column)
    if not is_amount(step, column) or is_sensitive(graph, Use(step, column)):
        return Measure(column, f"the number of rows with {column}", f"COUNT({name})", (column,), counts_values=True)
    value = dialect.as_float.format(name)
    if _is_ratio(Use(step, column)):
        return Measure(column, f"the average of {column}", f"AVG({value})", (column,), adds_up=False, is_amount=True)
    is_running = _is_running(Use(step, column))
    return Measure(column, f"the total of {column}", f"SUM({value})", (column,), is_amount=True, is_running=is_running)


def _measure_of_test(dialect: Dialect, step: Step, rule: Rule) -> Measure:
    label = f"the number of rows that fail {rule_label(rule)}"
    return Measure(rule.columns[0], label, failing_rows(dialect, step, rule), rule.columns, is_test=True)


def _is_ratio(start: Use) -> bool:
    """Whether the column is an average or a quotient, which must not be added up over days."""
    step, column = start
    if step.query is None:
        return bool(RATIO_NAME.search(column))
    expressions = step.expressions(column)
    if not expressions:
        return False
    expression = expressions[0]
    if ratio := _find_ratio(expression):
        return isinstance(ratio, DIVISIONS) or not isinstance(ratio.parent, exp.Window)
    # Otherwise it is a ratio only if it passes one on.
    uses = [use for use in step.value_uses(column) if use.step is not step]
    return len(uses) == 1 and not expression.find(exp.Sum, exp.Mul, exp.Count) and _is_ratio(uses[0])


def _find_ratio(expression: exp.Expr) -> exp.Expr | None:
    """The outermost average, or division by a column, that is not inside a SUM or a COUNT."""
    for node in expression.walk(prune=lambda node: isinstance(node, exp.Sum | exp.Count)):
        if isinstance(node, AVERAGES):
            return node
        if isinstance(node, DIVISIONS) and node.expression.find(exp.Column, exp.Star):
            return node
    return None


def _is_running(start: Use) -> bool:
    for expression in expressions_behind(start):
        for window in expression.find_all(exp.Window):
            if window.args.get("order") and window.this.find(exp.Sum, exp.Count):
                return True
    return False

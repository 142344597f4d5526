"""Which test would have caught a fault. One is chosen only if it fails now, and for no other reason than the fault."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from lineage.core.graph import Graph
from lineage.core.inquiry import Cell, StoredColumn
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset
from lineage.core.times import moment
from lineage.fixes import data_tests
from lineage.fixes.data_tests import DataTest, Subject, bound_between, subject_of
from lineage.fixes.faults import Fault
from lineage.fixes.values import PLAIN_VALUE
from lineage.investigation.result import Finding
from lineage.sql.clocks import clock_of
from lineage.sql.dialects import DIALECTS
from lineage.sql.names import is_key_name, time_rank
from lineage.sql.quoting import needs_quotes

# Runs one aggregate query, in which each subject is named by its `relation`.
Ask = Callable[[str, Sequence[Subject]], Sequence[Sequence[Cell]]]

# A category value may leave the warehouse only within these.
MAX_VALUES = 50
MIN_ROWS_PER_VALUE = 10
MAX_KEYS = 4
# The days that show what is usual, and the fewest that an offered test looks back.
JUDGED_DAYS = 35
MIN_LOOKBACK_DAYS = 7


class Counts(NamedTuple):
    rows: float
    # By column: the values that are not null, and the distinct ones.
    filled: dict[str, float]
    distinct: dict[str, float]


class Chooser:
    """`repaired` has, by URN, the compiled SQL of the models that the fix changes."""

    def __init__(self, graph: Graph, fault: Fault, finding: Finding, ask: Ask, *, repaired: Mapping[str, str]) -> None:
        self.graph = graph
        self.fault = fault
        self.finding = finding
        self.ask = ask
        self.repaired = repaired
        inquiry = graph.snapshot.inquiry
        self.dialect = DIALECTS[inquiry.dialect if inquiry else "duckdb"]
        self.tables = {table.asset: table for table in inquiry.tables} if inquiry else {}

    def choose(self) -> DataTest | None:
        """Raises what `ask` does."""
        subject = subject_of(self.fault.asset)
        # SQLite cannot count in days, and dbt has no adapter for it.
        if subject is None or self.dialect.name == "sqlite":
            return None
        return next((test for test in self._candidates(subject) if test), None)

    def _candidates(self, subject: Subject) -> Iterator[DataTest | None]:
        """The best first. Each is tried against the warehouse only if those before it do not fit."""
        kind = self.fault.kind
        if kind == Kind.SQL_CHANGE and subject.asset.urn in self.repaired:
            yield from self._candidates_for_edit(subject)
        if self.finding.key:
            yield self._unique(subject)
        if self.finding.relationship:
            yield self._relationships()
        if column := self._sql_name(subject.asset, self.fault.column):
            yield from self._candidates_for_column(subject, column)
        if kind in (Kind.FRESHNESS, Kind.MISSING_ROWS, Kind.VOLUME, Kind.NOT_REBUILT):
            yield self._fresh(subject)
            yield self._every_day(subject)
        if kind in (Kind.FRESHNESS, Kind.MISSING_ROWS, Kind.VOLUME, Kind.DUPLICATES):
            figure = f"count({self._only_segment('1')})"
            yield self._daily_bound(subject, figure, "daily_rows", f"number of rows{self._segment_words()}")

    def _candidates_for_column(self, subject: Subject, column: str) -> Iterator[DataTest | None]:
        kind = self.fault.kind
        if kind == Kind.NULL_RATE:
            yield self._if_failing_only_since_fault(data_tests.not_null(subject, column))
            nulls = f"avg(case when {column} is null then 1.0 else 0.0 end)"
            yield self._daily_bound(subject, nulls, f"{column}_nulls", f"share of nulls in {column}", is_share=True)
        if kind == Kind.NEW_VALUE and self.finding.replaces and self._holds(subject.asset) == "text":
            yield self._accepted_values(subject, column)
        if kind == Kind.DISTRIBUTION and self._is_shareable_number(subject.asset):
            figure = self.dialect.mean.format(self._only_segment(column))
            words = f"average of {column}{self._segment_words()}"
            yield self._daily_bound(subject, figure, f"{column}_average", words)

    def _unique(self, subject: Subject) -> DataTest | None:
        key = [self._sql_name(subject.asset, column) for column in self.finding.key]
        if not all(key):
            return None
        earlier_days = self._on_earlier_days(subject)
        if earlier_days and self._fails(data_tests.unique(subject, key, earlier_days)):
            return None
        return self._if_failing(data_tests.unique(subject, key))

    def _relationships(self) -> DataTest | None:
        child_urn, child_column, parent_urn, parent_column = self.finding.relationship
        if child_urn not in self.graph.assets or parent_urn not in self.graph.assets:
            return None
        child = subject_of(self.graph.assets[child_urn])
        parent = subject_of(self.graph.assets[parent_urn])
        column = child and self._sql_name(child.asset, child_column)
        key = parent and self._sql_name(parent.asset, parent_column)
        if not (child and parent and column and key):
            return None
        test = data_tests.relationships(child, column, parent, key)
        if child_urn == self.fault.asset.urn:
            return self._if_failing_only_since_fault(test, parent)
        # The days of a parent's fault are not those of the rows that it orphans.
        return self._if_failing(test, parent)

    def _accepted_values(self, subject: Subject, column: str) -> DataTest | None:
        """The finding names values, so this column's may be named. A new value is accepted once the fix handles it."""
        common = f"case when count(*) >= {MIN_ROWS_PER_VALUE} then {column} end"
        counted = f"select {common} as known from {subject.relation} as tested where {column} is not null"
        rows = self.ask(f"{counted} group by {column} limit {MAX_VALUES + 1}", [subject])
        values = sorted(str(value) for (value,) in rows if value is not None)
        if len(values) < len(rows) or len(rows) > MAX_VALUES or not all(map(PLAIN_VALUE.fullmatch, values)):
            return None
        accepted = values if self.repaired else [value for value in values if value not in self.finding.replaces]
        # A value that the new one has wholly replaced may come back.
        accepted = sorted({*accepted, *filter(PLAIN_VALUE.fullmatch, self.finding.replaces.values())})
        return data_tests.accepted_values(subject, column, accepted) if accepted else None

    def _fresh(self, subject: Subject) -> DataTest | None:
        day = self._day_expression(subject)
        if not day or not self.finding.days:
            return None
        # The newest day that should be there shows the usual delay.
        test = data_tests.is_fresh(subject, day, max(1, self._age(self.finding.days[-1])))
        return self._if_failing(test)

    def _every_day(self, subject: Subject) -> DataTest | None:
        day = self._day_expression(subject)
        if not day or not self.finding.days:
            return None
        gaps = self.ask(data_tests.has_every_day(subject, day, JUDGED_DAYS).sql, [subject])
        ends = [date.fromisoformat(str(row[0])[:10]).toordinal() - 1 for row in gaps]
        if not gaps or any(date.fromordinal(end).isoformat() not in self.finding.days for end in ends):
            return None
        return data_tests.has_every_day(subject, day, self._lookback_days())

    def _daily_bound(
        self, subject: Subject, figure: str, name: str, words: str, *, is_share: bool = False
    ) -> DataTest | None:
        day = self._day_expression(subject)
        if not day or not self.finding.days:
            return None
        rows = self.ask(data_tests.daily_figures(subject, day, figure, JUDGED_DAYS), [subject])
        bound = self._bound_between_days(rows, is_share=is_share)
        if bound is None:
            return None
        sign, limit = bound
        side = "at most" if sign == ">" else "at least"
        demand = f"each day's {words} is {side} {limit:g}" + ("" if is_share else " times the usual")
        failing = f"figure {sign} {limit:g}" + ("" if is_share else " * usual")
        figures = data_tests.daily_figures(subject, day, figure, self._lookback_days())
        return data_tests.within_bound(subject, figures, name, demand, failing)

    def _bound_between_days(self, rows: Sequence[Sequence[Cell]], *, is_share: bool) -> tuple[str, float] | None:
        """A share is bounded as it is, and any other figure as a multiple of the usual."""
        sound: list[float] = []
        faulty: list[float] = []
        for day, value, usual in rows:
            if value is not None and (is_share or usual):
                figures = faulty if str(day)[:10] in self.finding.days else sound
                figures.append(float(value) if is_share else float(value) / float(usual or 1))
        return bound_between(sound, faulty)

    def _candidates_for_edit(self, subject: Subject) -> Iterator[DataTest | None]:
        """Tests that pass on the repaired SQL, and fail on the table as it is."""
        columns = self._columns_worth_testing(subject.asset)
        parents = (subject_of(self.graph.assets[urn]) for urn in self.graph.inputs(subject.asset.urn))
        inputs = list(filter(None, parents))
        now = self._count_columns(subject.relation, columns, [subject])
        fixed = self._count_columns(f"(\n{self.repaired[subject.asset.urn]}\n)", columns, inputs)
        for column in columns:
            if now.filled[column] > now.distinct[column] and fixed.filled[column] == fixed.distinct[column]:
                yield data_tests.unique(subject, [column])
            if now.filled[column] < now.rows and fixed.filled[column] == fixed.rows:
                yield data_tests.not_null(subject, column)
        if now.rows != fixed.rows:
            yield self._keeps_rows(subject, inputs, rows_now=now.rows, rows_fixed=fixed.rows)

    def _columns_worth_testing(self, asset: Asset) -> list[str]:
        keys = [column.name for column in self._columns(asset) if is_key_name(column.name)]
        names = (self._sql_name(asset, column) for column in (*keys[:MAX_KEYS], self.fault.column))
        return list(dict.fromkeys(filter(None, names)))

    def _count_columns(self, relation: str, columns: Sequence[str], subjects: Sequence[Subject]) -> Counts:
        counts = ", ".join(["count(*)", *(f"count({name}), count(distinct {name})" for name in columns)])
        rows, *pairs = self._numbers(f"select {counts} from {relation} as tested", subjects)
        filled = dict(zip(columns, pairs[::2], strict=True))
        distinct = dict(zip(columns, pairs[1::2], strict=True))
        return Counts(rows, filled, distinct)

    def _keeps_rows(
        self, subject: Subject, inputs: Sequence[Subject], *, rows_now: float, rows_fixed: float
    ) -> DataTest | None:
        """Compares its row count with that of the input which is nearest to it in size."""
        stored = [parent for parent in inputs if parent.asset.urn in self.tables]
        if not stored:
            return None
        counts = ", ".join(f"(select count(*) from {parent.relation} as tested)" for parent in stored)
        sizes = self._numbers(f"select {counts}", stored)
        size, nearest = min(zip(sizes, stored, strict=True), key=lambda pair: abs(pair[0] - rows_fixed))
        # A summary has far fewer rows than its input, and their ratio drifts.
        if not size or not 0.5 <= rows_fixed / size <= 2:
            return None
        bound = bound_between([rows_fixed / size], [rows_now / size])
        return data_tests.keeps_rows(subject, nearest, *bound) if bound else None

    def _if_failing_only_since_fault(self, test: DataTest, *others: Subject) -> DataTest | None:
        """A test that also fails on earlier days would still fail after the repair."""
        earlier_days = self._on_earlier_days(test.subject)
        if earlier_days and self._count(f"{test.sql} and {earlier_days}", [test.subject, *others]):
            return None
        return self._if_failing(test, *others)

    def _if_failing(self, test: DataTest, *others: Subject) -> DataTest | None:
        return test if self._fails(test, *others) else None

    def _fails(self, test: DataTest, *others: Subject) -> bool:
        return bool(self._count(test.sql, [test.subject, *others]))

    def _count(self, sql: str, subjects: Sequence[Subject]) -> float:
        return self._numbers(f"select count(*) from ({sql}) as failures", subjects)[0]

    def _numbers(self, sql: str, subjects: Sequence[Subject]) -> list[float]:
        return [float(cell or 0) for cell in self.ask(sql, subjects)[0]]

    def _on_earlier_days(self, subject: Subject) -> str:
        day = self._day_expression(subject)
        if not day or not self.finding.days:
            return ""
        first = self.dialect.date_literal.format(self.finding.days[0])
        return f"{day} < {first}"

    def _day_expression(self, subject: Subject) -> str:
        """A row's UTC day, by the column that the finding's own query uses if it names one."""
        named = set(re.findall(r"\w+", self.finding.rows_sql.casefold().partition("where")[2]))
        times = [column for column in self._columns(subject.asset) if column.form and _spelled(column)]
        best = min(times, key=lambda column: (column.name not in named, time_rank(column.name)), default=None)
        if best is None or best.form is None:
            return ""
        day = clock_of(self.dialect, _spelled(best), best.form).day
        # The pattern for a time in text has braces, some of which Jinja would take for its own.
        return "" if re.search(r"\{[{%#]", day) else day

    def _age(self, day: str) -> int:
        return (moment(self.graph.snapshot.at).date() - date.fromisoformat(day)).days

    def _lookback_days(self) -> int:
        return max(MIN_LOOKBACK_DAYS, self._age(self.finding.days[0]) + MIN_LOOKBACK_DAYS)

    def _segment(self) -> dict[str, str]:
        asset = self.fault.asset
        named = {self._sql_name(asset, column): value for column, value in self.finding.segment.items()}
        return named if all(named) and all(map(PLAIN_VALUE.fullmatch, named.values())) else {}

    def _only_segment(self, value: str) -> str:
        conditions = " and ".join(f"{column} = '{wanted}'" for column, wanted in self._segment().items())
        return f"case when {conditions} then {value} end" if conditions else value

    def _segment_words(self) -> str:
        return "".join(f" where {column} is {value}" for column, value in self._segment().items())

    def _is_shareable_number(self, asset: Asset) -> bool:
        columns = [column for column in asset.columns if column.name == self.fault.column]
        is_sensitive = asset.sensitive or any(column.sensitive for column in columns)
        return self._holds(asset) == "number" and not is_sensitive

    def _holds(self, asset: Asset) -> str:
        column = self._column(asset, self.fault.column)
        return column.holds if column else ""

    def _column(self, asset: Asset, name: str | None) -> StoredColumn | None:
        return next((column for column in self._columns(asset) if column.name == name), None)

    def _columns(self, asset: Asset) -> Sequence[StoredColumn]:
        table = self.tables.get(asset.urn)
        return table.columns if table else ()

    def _sql_name(self, asset: Asset, name: str | None) -> str:
        """As it is written in SQL. Empty if the table has no such column, or its name is not safe in code."""
        column = self._column(asset, name)
        return _spelled(column) if column else ""


def _spelled(column: StoredColumn) -> str:
    physical = column.quoted[1:-1]
    if not re.fullmatch(r"[\w -]+", physical):
        return ""
    is_plain = physical == column.name and not needs_quotes(column.name)
    return column.name if is_plain else column.quoted

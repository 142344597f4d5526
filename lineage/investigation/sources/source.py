"""A source table: how its rows are dated, which of its columns matter, and SQL that reads it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from sqlglot import exp

from lineage.core.asset_rules import rule_for
from lineage.core.inquiry import StoredTable
from lineage.core.urns import column_name
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import origins, time_columns, time_form_of, upstream_columns
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.joins import Join, Side, guess_primary_key, is_looked_up
from lineage.investigation.series.measures import clock_for, is_amount, is_sensitive
from lineage.investigation.series.period import on_days, since
from lineage.investigation.sources.partitions import partitions_since
from lineage.investigation.wording import short_name, table_name
from lineage.sql.clocks import Clock
from lineage.sql.names import LOAD_RANK, UPDATE_RANK, VERSION_END, is_key_name, time_rank, words_of
from lineage.sql.quoting import identifier

# A table with fewer rows than this is read whole. A larger one is read only for the days that are judged.
LARGE_TABLE_ROWS = 200_000


@dataclass(eq=False)
class Source:
    case: Case
    step: Step
    # Its columns that are in the read set.
    columns: list[str]
    time_column: str | None
    key: str | None
    # Its columns that a join compares.
    join_keys: set[str]
    is_looked_up: bool
    # The days of the number under investigation come from its time column.
    dates_the_number: bool
    # Without times of its own: its column that refers to a dated source, and that source.
    dated_by: "tuple[str, Source] | None" = None
    # Without a key of one column: the columns that it is looked up by.
    unique_by: Sequence[str] = ()
    # For times in a form of its own: the expression with which a model reads them.
    parsed_by_sql: Clock | None = None

    @property
    def asset(self) -> str:
        return self.step.asset

    @property
    def name(self) -> str:
        return table_name(self.asset)

    @property
    def is_large(self) -> bool:
        return is_large(self.step)

    @property
    def is_dimension(self) -> bool:
        """A dimension's rows are dated by when they were created, and not by when they are used."""
        return self.is_looked_up and not self.dates_the_number

    @property
    def is_dated_later(self) -> bool:
        """Whether it is dated by a time that a row gets only days after it was created, or never, such as `paid_at`."""
        times = time_columns(self.step)
        return self.time_column in times[1:] and time_rank(times[0]) < UPDATE_RANK

    @property
    def is_snapshot(self) -> bool:
        return self.asset in self.case.pipeline.snapshots

    @cached_property
    def clock(self) -> Clock | None:
        """Reads the time of the rows that `rows` gives."""
        if self.dated_by and (parent := self.dated_by[1].clock):
            return parent.on("parent_time")
        return self.parsed_by_sql or clock_for(self.case.dialect, self.step, self.time_column)

    @cached_property
    def load_column(self) -> str | None:
        loads = [column for column in time_columns(self.step) if time_rank(column) == LOAD_RANK]
        return next((column for column in loads if column != self.time_column and not self.is_snapshot), None)

    @property
    def order(self) -> list[str]:
        """The columns that put its rows in the same order each time."""
        return [column for column in (self.time_column, self.key) if column] or self.step.columns[:3]

    @property
    def day_needs(self) -> list[str]:
        """The columns that `on_days` uses."""
        return [self.dated_by[0]] if self.dated_by else list(filter(None, [self.time_column]))

    @property
    def has_hours(self) -> bool:
        """Whether its rows have a time of day, and not only a date."""
        return self.clock is not None and self.clock.form not in ("date", "yyyymmdd")

    def sql(self, column: str) -> str:
        return self.case.dialect.name_of(column)

    def holds(self, column: str) -> str:
        stored = self.step.stored(column)
        return stored.holds if stored else "other"

    def is_comparable(self, column: str) -> bool:
        """Whether the column can be grouped by. Of unknown types, only a key's can: a UUID can, and JSON cannot."""
        return self.holds(column) != "other" or is_key_name(column) or column in self.join_keys

    def is_sensitive(self, column: str) -> bool:
        own = Use(self.step, column)
        # A field of JSON can be labelled only where a model has made a column of it.
        is_text = column in self.step.parsed or self.holds(column) in ("text", "other")
        return is_sensitive(self.case.graph, own) or (is_text and own in self.case.pipeline.labelled_below)

    def is_amount(self, column: str) -> bool:
        is_key = column in self.join_keys or column in (self.key, self.time_column)
        is_key = is_key or Use(self.step, column) in self.case.read_set.ordering
        return is_amount(self.step, column) and not is_key and not self.is_sensitive(column)

    def rows(self, columns: Iterable[str], *, start: int | None = None, whole: bool = False) -> str:
        """What follows FROM. Of a large table it has only the days from `start` on, unless `whole`."""
        queries = self.case.queries
        window = "" if whole else window_of(self.case, self.step, self.time_column, start or self.case.period.start)
        own = f"({queries.stored_rows(self.step, dict.fromkeys([*columns, *self.day_needs]), window)}) AS own"
        if self.dated_by is None:
            return own
        reference, parent = self.dated_by
        assert parent.key
        assert parent.clock
        times = f"SELECT {self.sql(parent.key)} AS parent_key, MIN({parent.clock.value}) AS parent_time"
        dated = f"{times} FROM {parent.rows([parent.key], start=start)} GROUP BY 1"
        return f"{own} LEFT JOIN ({dated}) AS parent ON {self.sql(reference)} = parent_key"

    def on_days(self, days: Sequence[int]) -> str:
        """A condition that picks the rows of these days, using only the table's own columns."""
        if self.dated_by is None:
            assert self.clock is not None
            return on_days(self.clock, days)
        reference, parent = self.dated_by
        assert parent.key is not None
        keys = f"SELECT {self.sql(parent.key)} FROM {parent.table_for_display()} WHERE {parent.on_days(days)}"
        return f"{self.sql(reference)} IN ({keys})"

    def table_for_display(self) -> str:
        """The table, for a query that a person will run. It is a subquery only if its name alone will not do."""
        dialect = self.case.dialect
        fold = str.upper if dialect.name == "snowflake" else str.lower
        stored = filter(None, map(self.step.stored, self.step.columns))
        is_plain = all(column.quoted == dialect.quote(fold(column.name)) for column in stored)
        ignores_case = dialect.name in ("duckdb", "sqlite", "bigquery")
        if (is_plain or (ignores_case and not self.step.parsed)) and not self.step.needs_own_select:
            return self.case.queries.table(self.step)
        return f"({self.case.queries.stored_rows(self.step, self.step.columns)}) AS own"

    def select_rows(self, *conditions: str) -> str:
        return f"SELECT *\nFROM {self.table_for_display()}\nWHERE " + "\n  AND ".join(filter(None, conditions))

    def count_by_day(self, first_day: int, *conditions: str, value: str = "COUNT(*)", needs: Iterable[str] = ()) -> str:
        """A query for a person to run. It starts a week before `first_day`, to show what is usual."""
        assert self.clock is not None
        source = self.rows(needs) if self.dated_by else self.table_for_display()
        where = " AND ".join(filter(None, (since(self.clock, first_day - 7), *conditions)))
        return f"SELECT {self.clock.day} AS on_day, {value}\nFROM {source}\nWHERE {where}\nGROUP BY 1 ORDER BY 1"


def is_large(step: Step) -> bool:
    """A view, or a table whose size the warehouse does not report, counts as large."""
    return step.table is not None and (step.table.rows is None or is_known_to_be_large(step.table))


def is_known_to_be_large(table: StoredTable) -> bool:
    """The owners of a table that requires a partition filter do not want it read whole, whatever its size."""
    return (table.rows or 0) >= LARGE_TABLE_ROWS or bool(table.every_partition)


def window_of(case: Case, step: Step, column: str | None, start: int) -> str:
    """For a large table, the condition that keeps to the days from `start` on."""
    stored = step.stored(column or "")
    if step.table is None or stored is None or not is_large(step):
        return ""
    clock = clock_for(case.dialect, step, column)
    days = since(clock.on(stored.quoted), start) if clock and not clock.is_parsed else ""
    return " AND ".join(filter(None, (days, partitions_since(step.table, stored.name, start))))


def sources_of(case: Case, joins: Sequence[Join]) -> list[Source]:
    """The sources of the read set, with what the joins between them show of their keys and dates."""
    sides = [pair for join in joins for pair in ((join.left, join.right), (join.right, join.left))]
    join_keys = _join_keys(sides)
    looked_up = _looked_up_steps(case, sides)
    sources = {}
    for step in case.read_set.sources:
        columns = _columns_to_examine(case, step)
        sources[step] = source_of(case, step, columns, join_keys[step], is_looked_up=step in looked_up)
    for source in sources.values():
        _detect_composite_key(source, [side for side, _ in sides])
    for side, other in sides:
        if len(side.keys) != 1:
            continue
        for child, parent in product(side.origins, other.origins):
            _infer_parent_key(sources[parent.step], parent.column, sources[child.step])
            _date_by_parent(sources[child.step], child.column, sources[parent.step], parent.column)
    return list(sources.values())


def _columns_to_examine(case: Case, step: Step) -> list[str]:
    """A pseudo-column has a new value every day, and says nothing of the rows."""
    return [column for column in case.read_set.columns[step] if column not in step.pseudo_columns]


def _join_keys(sides: Sequence[tuple[Side, Side]]) -> dict[Step, set[str]]:
    keys = defaultdict(set)
    for side, other in sides:
        for origin in side.origins:
            # A table may be joined to itself on all its columns, to deduplicate it. That makes no amount a key.
            is_own_amount = len(other.keys) > 2 and origin in other.origins and is_amount(*origin)
            if not is_own_amount:
                keys[origin.step].add(origin.column)
    return keys


def _looked_up_steps(case: Case, sides: Sequence[tuple[Side, Side]]) -> set[Step]:
    looked_up = [side for side, other in sides if is_looked_up(side, other, case.read_set)]
    return {origin.step for side in looked_up for origin in side.origins}


def source_of(case: Case, step: Step, columns: list[str], join_keys: set[str], *, is_looked_up: bool) -> Source:
    number = case.number
    number_times = origins(Use(number.step, number.time_column)) if number.time_column else []
    dating_columns = [origin.column for origin in number_times if origin.step is step]
    source = Source(
        case,
        step,
        columns,
        time_column=_choose_time_column(case, step, dating_columns),
        key=None if step.asset in case.pipeline.snapshots else guess_primary_key(step, case.read_set),
        join_keys=join_keys,
        is_looked_up=is_looked_up,
        dates_the_number=bool(dating_columns),
    )
    _detect_versions(source)
    lacks_event_time = source.time_column is None or time_rank(source.time_column) == LOAD_RANK
    if lacks_event_time and not source.is_snapshot and (parsed := _find_parsed_time(case, step)):
        source.time_column, source.parsed_by_sql = parsed
    return source


def _choose_time_column(case: Case, step: Step, dating_columns: Sequence[str]) -> str | None:
    """The one that the policy declares; else one that dates the number; else the likeliest by its name."""
    times = time_columns(step)
    if step.asset in case.pipeline.snapshots:
        return "dbt_valid_from" if "dbt_valid_from" in times else None
    declared = column_name(rule_for(case.policy.assets, case.graph.assets[step.asset]).time_column)
    if declared in times:
        return declared
    # A date in the future, such as a due date, says nothing of when the row came.
    past_times = [column for column in times if time_rank(column) <= LOAD_RANK]
    if not past_times:
        return None
    # A later time, such as that of delivery, will not do: rows that lack it are not missing.
    latest_rank = max(time_rank(past_times[0]), 1)
    for column in dating_columns:
        if column in times and time_rank(column) <= latest_rank:
            return column
    return past_times[0]


def _detect_versions(source: Source) -> None:
    """A table that keeps versions of its rows is unique by its key together with the end of the version."""
    ends = [column for column in time_columns(source.step) if VERSION_END.search(column)]
    if source.key and ends and source.is_looked_up:
        source.unique_by = [source.key, ends[0]]
        source.key = None


def _find_parsed_time(case: Case, source: Step) -> tuple[str, Clock] | None:
    """A column of the source that a model of the read set turns into a time, and how it does that."""
    for step, columns in case.read_set.columns.items():
        if len(step.branches) != 1:
            continue
        for column in columns:
            if parsed := _time_parsed_from(case, source, Use(step, column)):
                return parsed
    return None


def _time_parsed_from(case: Case, source: Step, time: Use) -> tuple[str, Clock] | None:
    form = time_form_of(time)
    [expression] = time.step.expressions(time.column)
    uses = set(time.step.uses_in(expression))
    if form is None or len(uses) != 1 or expression.find(exp.AggFunc, exp.Window, exp.Query):
        return None
    chain = upstream_columns(uses.pop())
    origin = chain[-1]
    if origin.step is not source or not all(map(_is_plain_copy, chain)) or time_form_of(origin) is not None:
        return None
    parsed = expression.copy()
    for used in parsed.find_all(exp.Column):
        used.set("table", None)
        used.set("this", identifier(origin.column))
    return origin.column, Clock(case.dialect, form, f"({case.dialect.sql(parsed)})")


def _is_plain_copy(use: Use) -> bool:
    return all(isinstance(expression, exp.Column) for expression in use.step.expressions(use.column))


def _detect_composite_key(source: Source, sides: Sequence[Side]) -> None:
    """If the supposed key is only ever joined together with another column, it is one part of a composite key."""
    joined = [[origin.column for origin in side.whole_key if origin.step is source.step] for side in sides]
    with_key = [columns for columns in joined if source.key in columns]
    if with_key and all(len(set(columns)) > 1 for columns in with_key):
        source.unique_by = list(dict.fromkeys(with_key[0]))
        source.key = None


def _infer_parent_key(parent: Source, column: str, child: Source) -> None:
    """If an undated table joins a dated one that has no more rows, it holds that one's lines, whatever the names."""
    parent_rows = _row_count(parent)
    child_rows = _row_count(child)
    if parent_rows is None or child_rows is None or not child_rows >= parent_rows > 0:
        return
    is_keyless = parent.key is None and not parent.unique_by and not parent.is_snapshot
    if is_keyless and parent.time_column and child.time_column is None and not child.is_looked_up:
        parent.key = column


def _row_count(source: Source) -> int | None:
    return source.step.table.rows if source.step.table else None


def _date_by_parent(child: Source, reference: str, parent: Source, key: str) -> None:
    """Order lines without a creation time take their order's. A dimension never takes that of the rows that use it."""
    if child.is_looked_up or child.is_snapshot or not _can_date_others(parent, key):
        return
    if child.time_column and not _is_parents_time_better(child, parent):
        return
    is_best_parent = child.dated_by is None or (parent.dates_the_number and not child.dated_by[1].dates_the_number)
    if is_best_parent and child.holds(reference) == parent.holds(key):
        child.dated_by = (reference, parent)
        child.time_column = None


def _can_date_others(parent: Source, key: str) -> bool:
    return parent.time_column is not None and key == parent.key and not parent.dated_by


def _is_parents_time_better(child: Source, parent: Source) -> bool:
    """Whether the child's own time comes after its creation, and the parent's is the one that dates the number."""
    assert child.time_column is not None
    assert parent.time_column is not None
    rank = time_rank(child.time_column)
    if rank < 2 or not parent.dates_the_number or child.dates_the_number:
        return False
    # In a table of refunds, `refunded_at` is the creation time.
    if any(len(word) > 3 and word[:4] in short_name(child.asset) for word in words_of(child.time_column).split()):
        return False
    # Last night's load holds yesterday's lines, so a load time is replaced, unless the parent has nothing better.
    return rank != LOAD_RANK or time_rank(parent.time_column) < LOAD_RANK

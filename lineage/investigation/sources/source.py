"""A table that is only read: how its rows are dated, and which of its columns matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from lineage.core.asset_rules import rule_for
from lineage.core.urns import column_name
from lineage.investigation.case import Case
from lineage.investigation.joins import Join, Side, is_looked_up, own_key
from lineage.investigation.measures import clock_for, is_amount, is_sensitive
from lineage.investigation.origins import form_of, made_from, origins, time_columns
from lineage.investigation.period import on_days, since
from lineage.investigation.steps import Step, Use
from lineage.investigation.wording import short_name, table_name
from lineage.sql.clocks import Clock
from lineage.sql.names import LOAD_RANK, UPDATE_RANK, VERSION_END, identifier, is_key_name, time_rank, words_of

# Below this many rows, reading all of a table costs less than the care that a window needs.
LARGE = 200_000


@dataclass(eq=False)
class Source:
    case: Case
    step: Step
    # Those in the read set.
    columns: list[str]
    time_column: str | None
    key: str | None
    # Those that a join compares.
    join_keys: set[str]
    is_looked_up: bool
    # The number's own days come from its time column.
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
        """Its days are those on which its rows began, and not those on which they are used."""
        return self.is_looked_up and not self.dates_the_number

    @property
    def is_dated_later(self) -> bool:
        """By a time that a row gets some days after it was made, such as that of its payment, or never."""
        times = time_columns(self.step)
        return self.time_column in times[1:] and time_rank(times[0]) < UPDATE_RANK

    @property
    def is_snapshot(self) -> bool:
        return self.asset in self.case.pipeline.snapshots

    @cached_property
    def clock(self) -> Clock | None:
        """For the rows that `rows` gives."""
        if self.dated_by and (parent := self.dated_by[1].clock):
            return parent.on("parent_time")
        return self.parsed_by_sql or clock_for(self.case.dialect, self.step, self.time_column)

    @cached_property
    def load_column(self) -> str | None:
        loads = [column for column in time_columns(self.step) if time_rank(column) == LOAD_RANK]
        return next((column for column in loads if column != self.time_column and not self.is_snapshot), None)

    @property
    def order(self) -> list[str]:
        """Puts its rows in the same order each time."""
        return [column for column in (self.time_column, self.key) if column] or self.step.columns[:3]

    @property
    def day_needs(self) -> list[str]:
        """The columns that `on_days` uses."""
        return [self.dated_by[0]] if self.dated_by else list(filter(None, [self.time_column]))

    def sql(self, column: str) -> str:
        return self.case.dialect.name_of(column)

    def holds(self, column: str) -> str:
        stored = self.step.stored(column)
        return stored.holds if stored else "other"

    def is_comparable(self, column: str) -> bool:
        """Of the other types, a key's can be grouped by, as a UUID can. JSON cannot."""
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
        """A condition on its own columns."""
        if self.dated_by is None:
            assert self.clock is not None
            return on_days(self.clock, days)
        reference, parent = self.dated_by
        assert parent.key is not None
        keys = f"SELECT {self.sql(parent.key)} FROM {parent.for_people()} WHERE {parent.on_days(days)}"
        return f"{self.sql(reference)} IN ({keys})"

    def for_people(self) -> str:
        """The table, in a form whose columns answer to our names."""
        dialect = self.case.dialect
        fold = str.upper if dialect.name == "snowflake" else str.lower
        stored = filter(None, map(self.step.stored, self.step.columns))
        is_plain = all(column.quoted == dialect.quote(fold(column.name)) for column in stored)
        if is_plain or (dialect.name in ("duckdb", "sqlite", "bigquery") and not self.step.parsed):
            return self.case.queries.table(self.step)
        return f"({self.case.queries.stored_rows(self.step, self.step.columns)}) AS own"

    def select_rows(self, *conditions: str) -> str:
        return f"SELECT *\nFROM {self.for_people()}\nWHERE " + "\n  AND ".join(filter(None, conditions))

    def count_by_day(self, first_day: int, *conditions: str, value: str = "COUNT(*)", needs: Iterable[str] = ()) -> str:
        """From a week before, to show what is usual."""
        assert self.clock is not None
        source = self.rows(needs) if self.dated_by else self.for_people()
        where = " AND ".join(filter(None, (since(self.clock, first_day - 7), *conditions)))
        return f"SELECT {self.clock.day} AS on_day, {value}\nFROM {source}\nWHERE {where}\nGROUP BY 1 ORDER BY 1"


def is_large(step: Step) -> bool:
    """A view, or a table whose size the warehouse does not say, may be."""
    return step.table is not None and (step.table.rows is None or step.table.rows >= LARGE)


def window_of(case: Case, step: Step, column: str | None, start: int) -> str:
    """For a large table, the condition that keeps to the days from `start` on."""
    stored = step.stored(column or "")
    clock = clock_for(case.dialect, step, column)
    if stored is None or clock is None or clock.is_parsed or not is_large(step):
        return ""
    return since(clock.on(stored.quoted), start)


def sources_of(case: Case, joins: Sequence[Join]) -> list[Source]:
    steps = case.read_set.sources
    sides = [pair for join in joins for pair in ((join.left, join.right), (join.right, join.left))]
    # A table that is joined to itself on all its columns, to drop copies, has no more keys for that.
    join_keys = {origin for side, other in sides for origin in side.origins if not _is_own_amount(origin, other)}
    looked_up = {
        origin.step for side, other in sides if is_looked_up(side, other, case.read_set) for origin in side.origins
    }
    sources = {}
    for step in steps:
        keys = {origin.column for origin in join_keys if origin.step is step}
        sources[step] = source_of(case, step, case.read_set.columns[step], keys, is_looked_up=step in looked_up)
    for source in sources.values():
        _note_composite_key(source, [side for side, _ in sides])
    for side, other in sides:
        for child in side.origins if len(side.keys) == 1 else ():
            for parent in other.origins:
                _take_as_key(sources[parent.step], parent.column, sources[child.step])
                _date_by_parent(sources[child.step], child.column, sources[parent.step], parent.column)
    return list(sources.values())


def _is_own_amount(origin: Use, other: Side) -> bool:
    return len(other.keys) > 2 and origin in other.origins and is_amount(*origin)


def source_of(case: Case, step: Step, columns: list[str], join_keys: set[str], *, is_looked_up: bool) -> Source:
    number = case.number
    dating = origins(Use(number.step, number.time_column)) if number.time_column else []
    times = time_columns(step)
    feeding = [origin.column for origin in dating if origin.step is step and origin.column in times]
    declared = column_name(rule_for(case.policy.assets, case.graph.assets[step.asset]).time_column)
    # A date in the future, such as a due date, says nothing of when the row came.
    past = [column for column in times if time_rank(column) <= LOAD_RANK]
    # Rows that lack a later time, such as that of delivery, are not missing.
    feeding = [column for column in feeding if past and time_rank(column) <= max(time_rank(past[0]), 1)]
    chosen = [*([declared] if declared in times else ()), *feeding, *past]
    if step.asset in case.pipeline.snapshots:
        chosen = [column for column in times if column == "dbt_valid_from"]
    key = None if step.asset in case.pipeline.snapshots else own_key(step, case.read_set)
    dates_the_number = any(origin.step is step for origin in dating)
    source = Source(case, step, columns, next(iter(chosen), None), key, join_keys, is_looked_up, dates_the_number)
    ends = [column for column in times if VERSION_END.search(column)]
    if key and ends and is_looked_up:
        # A table of versions has one open version for each key.
        source.key = None
        source.unique_by = [key, ends[0]]
    is_only_load_time = source.time_column is not None and time_rank(source.time_column) == LOAD_RANK
    if (
        (source.time_column is None or is_only_load_time)
        and not source.is_snapshot
        and (parsed := _parsed_time(case, step))
    ):
        source.time_column, source.parsed_by_sql = parsed
    return source


def _parsed_time(case: Case, source: Step) -> tuple[str, Clock] | None:
    """A column of the source that a model of the read set turns into a time, and how."""
    for step, columns in case.read_set.columns.items():
        for column in columns if len(step.branches) == 1 else ():
            form = form_of(Use(step, column))
            [expression] = step.expressions(column)
            uses = set(step.uses_in(expression))
            if form is None or len(uses) != 1 or expression.find(exp.AggFunc, exp.Window, exp.Query):
                continue
            copies = made_from(uses.pop())
            is_copied = all(isinstance(one, exp.Column) for use in copies for one in use.step.expressions(use.column))
            origin = copies[-1]
            if origin.step is source and is_copied and form_of(origin) is None:
                parsed = expression.copy()
                for used in parsed.find_all(exp.Column):
                    used.set("table", None)
                    used.set("this", identifier(origin.column))
                return origin.column, Clock(case.dialect, form, f"({case.dialect.sql(parsed)})")
    return None


def _note_composite_key(source: Source, sides: Sequence[Side]) -> None:
    """A first column that is only ever joined together with another is a part of the key."""
    joined = [[origin.column for origin in side.whole_key if origin.step is source.step] for side in sides]
    with_key = [columns for columns in joined if source.key in columns]
    if with_key and all(len(set(columns)) > 1 for columns in with_key):
        source.unique_by = list(dict.fromkeys(with_key[0]))
        source.key = None


def _take_as_key(parent: Source, column: str, child: Source) -> None:
    """Whatever the names, a table without times that has more rows than the dated one which it joins has its lines."""
    sizes = [one.step.table.rows if one.step.table else None for one in (parent, child)]
    is_larger = sizes[0] is not None and sizes[1] is not None and sizes[1] >= sizes[0] > 0
    is_keyless = parent.key is None and not parent.unique_by and not parent.is_snapshot
    if is_keyless and parent.time_column and is_larger and child.time_column is None and not child.is_looked_up:
        parent.key = column


def _date_by_parent(child: Source, reference: str, parent: Source, key: str) -> None:
    """Order lines without a time of their making are as old as their order. A dimension is not as old as its users."""
    if child.is_looked_up or child.is_snapshot or parent.time_column is None or key != parent.key or parent.dated_by:
        return
    has_later_time = time_rank(child.time_column or "") >= 2 and parent.dates_the_number and not child.dates_the_number
    # For a table of refunds, `refunded_at` is the time of making.
    is_own_event = any(
        len(word) > 3 and word[:4] in short_name(child.asset) for word in words_of(child.time_column or "").split()
    )
    has_later_time = has_later_time and not is_own_event
    # Last night's load holds yesterday's lines.
    is_load_time = time_rank(child.time_column or "") == LOAD_RANK
    if child.time_column and not (has_later_time and (not is_load_time or time_rank(parent.time_column) < LOAD_RANK)):
        return
    is_better = child.dated_by is None or (parent.dates_the_number and not child.dated_by[1].dates_the_number)
    if is_better and child.holds(reference) == parent.holds(key):
        child.dated_by = (reference, parent)
        child.time_column = None

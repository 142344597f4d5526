"""A source's rows by day and by the values of its category columns, and by hour.

A value comes back only if its column is not sensitive, has at most 50 values, and at least 10 rows have it. Any other
is known by its place among the column's values, which is enough to pick its rows in a later query.
"""

from dataclasses import dataclass, field

from lineage.core.inquiry import Answer
from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import time_form_of
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.series.days import Series
from lineage.investigation.series.period import before, bucket_of, since
from lineage.investigation.sources.figures import had_arrived
from lineage.investigation.sources.source import Source

MAX_VALUES_NAMED = 50
MIN_ROWS_NAMED = 10
MAX_NAME_LENGTH = 80
MAX_VALUES = 120
MAX_COLUMNS = 12
MAX_CANDIDATE_COLUMNS = 100
SAMPLE_ROWS = 3000
HOUR = "hour of the day"


@dataclass(eq=False)
class Category:
    """One value of a category column."""

    source: Source
    column: str
    # Its position among the column's values, from 1.
    place: int
    # None if it may not be named.
    name: str | None
    rows: Series = field(default_factory=dict)
    # Of those, the rows that had been loaded on the next day at this time.
    prompt: Series = field(default_factory=dict)

    @property
    def spoken(self) -> str:
        return "a value that is not named here" if self.name is None else f"'{self.name}'"

    @property
    def sql(self) -> str:
        return self.sql_by_place(self.place, until=self.source.case.period.today + 1)

    def sql_by_place(self, place: int, *, until: int) -> str:
        """One that may not be named is picked by its place among the values of the days before `until`."""
        source = self.source
        dialect = source.case.dialect
        if self.name is not None and source.holds(self.column) in ("text", "other"):
            return dialect.text(self.name)
        if self.name is not None and self.name.lstrip("-").isdecimal() and source.holds(self.column) == "number":
            return self.name
        column = source.sql(self.column)
        values = values_before(source, self.column, until)
        numbered = f"SELECT {column}, ROW_NUMBER() OVER (ORDER BY {dialect.as_text.format(column)}) AS place"
        return f"(SELECT {column} FROM ({numbered} FROM ({values}) AS v) AS p WHERE place = {place})"


@dataclass
class Categories:
    by_column: dict[str, list[Category]] = field(default_factory=dict)
    # The rows of each hour of the day; empty if the rows have only a date.
    hours: dict[int, Series] = field(default_factory=dict)
    # Of those, the rows that had been loaded on the next day at this time.
    prompt_hours: dict[int, Series] = field(default_factory=dict)


def read_categories(source: Source) -> Categories:
    if source.clock is None or source.is_snapshot:
        return Categories()
    columns = _category_columns(source)
    if not columns and not source.has_hours:
        return Categories()
    answer = source.case.asker.ask(source.asset, "categories and hours", _query(source, columns))
    return _parse_answer(source, columns, answer) if answer else Categories()


def _parse_answer(source: Source, columns: list[str], answer: Answer) -> Categories:
    categories = Categories()
    values: dict[tuple[str, int], Category] = {}
    for which, bucket, place, name, rows, prompt in answer.rows:
        column = [*columns, HOUR][int(to_float(which))]
        day = bucket_of(bucket)
        if column == HOUR:
            hour = int(to_float(name))
            categories.hours.setdefault(hour, {})[day] = to_float(rows)
            categories.prompt_hours.setdefault(hour, {})[day] = to_float(prompt)
            continue
        key = (column, int(to_float(place)))
        if key not in values:
            values[key] = Category(source, *key, None if name is None else str(name))
        values[key].rows[day] = to_float(rows)
        values[key].prompt[day] = to_float(prompt)
    for key in sorted(values):
        categories.by_column.setdefault(values[key].column, []).append(values[key])
    return categories


def _category_columns(source: Source) -> list[str]:
    """Those of the read set come first. The others can show only which rows are missing."""
    columns = dict.fromkeys([*source.columns, *source.step.real_columns])
    candidates = [column for column in columns if _may_be_category(source, column)][:MAX_CANDIDATE_COLUMNS]
    if not candidates or not source.is_large:
        # The query itself leaves out a column with many values, which only costs time in a large table.
        return candidates[: max(2 * MAX_COLUMNS, len(source.columns))]
    with_few_values = _sample_for_few_values(source, candidates)
    in_read_set = [column for column in with_few_values if column in source.columns]
    return with_few_values[: max(MAX_COLUMNS, len(in_read_set))]


def _may_be_category(source: Source, column: str) -> bool:
    stored = source.step.stored(column)
    if stored is None or column in (source.key, source.time_column) or time_form_of(Use(source.step, column)):
        return False
    if column not in source.columns and (source.is_sensitive(column) or column.startswith("_")):
        return False
    return stored.holds in ("text", "boolean") or _is_code(source, column, is_whole_number=stored.whole)


def _is_code(source: Source, column: str, *, is_whole_number: bool) -> bool:
    """A whole number that is no amount; or a whole number or an enum that the SQL compares with a literal."""
    is_compared = Use(source.step, column) in source.case.read_set.literals
    if is_whole_number and (is_compared or not source.is_amount(column)):
        return True
    return is_compared and source.holds(column) == "other"


def _sample_for_few_values(source: Source, candidates: list[str]) -> list[str]:
    names = [source.sql(column) for column in candidates]
    sample = f"SELECT {', '.join(names)} FROM {source.rows(candidates)} LIMIT {SAMPLE_ROWS}"
    # A count would differ from one sample to the next, and with it the snapshot.
    tests = ", ".join(f"CASE WHEN COUNT(DISTINCT {name}) <= {MAX_VALUES} THEN 1 ELSE 0 END" for name in names)
    answer = source.case.asker.ask(source.asset, "kinds of column", f"SELECT {tests} FROM ({sample}) AS first_rows")
    if not answer:
        return []
    return [column for column, has_few in zip(candidates, answer.rows[0], strict=True) if has_few]


def values_before(source: Source, column: str, until: int) -> str:
    name = source.sql(column)
    return f"SELECT DISTINCT {name} FROM {source.rows([column])} WHERE {_in_period(source, name, until)}"


def _in_period(source: Source, value: str, until: int) -> str:
    assert source.clock is not None
    return f"{since(source.clock, source.case.period.start)} AND {before(source.clock, until)} AND {value} IS NOT NULL"


def _query(source: Source, columns: list[str]) -> str:
    assert source.clock is not None
    dialect = source.case.dialect
    values = [source.sql(column) for column in columns] + ([source.clock.hour] if source.has_hours else [])
    prompt = f"COUNT(CASE WHEN {had_arrived(source, 1)} THEN 1 END)" if source.load_column else "COUNT(*)"
    seen = dialect.as_text.format("seen")
    counts = []
    for which, value in enumerate(values):
        rows = source.rows([*columns[which : which + 1], *filter(None, [source.load_column])])
        grouped = f"SELECT {source.clock.day} AS on_day, {value} AS seen, COUNT(*) AS n, {prompt} AS prompt FROM {rows}"
        grouped += f" WHERE {_in_period(source, value, source.case.period.today + 1)} GROUP BY 1, 2"
        counts.append(f"SELECT {which} AS which, on_day, {seen} AS seen, n, prompt FROM ({grouped}) AS g")
    may_name = source.case.policy.signals.investigation.name_values
    named = [str(which) for which, column in enumerate(columns) if may_name and not source.is_sensitive(column)]
    is_common = f"kinds <= {MAX_VALUES_NAMED} AND total >= {MIN_ROWS_NAMED} AND LENGTH(c.seen) <= {MAX_NAME_LENGTH}"
    is_named = f"c.which = {len(columns)}"  # An hour is always named.
    if named:
        is_named += f" OR (c.which IN ({', '.join(named)}) AND {is_common})"
    return (
        f"WITH counts AS ({' UNION ALL '.join(counts)}), "
        "totals AS (SELECT which, seen, SUM(n) AS total, COUNT(*) OVER (PARTITION BY which) AS kinds, "
        "ROW_NUMBER() OVER (PARTITION BY which ORDER BY seen) AS place FROM counts GROUP BY which, seen) "
        f"SELECT c.which, c.on_day, t.place, CASE WHEN {is_named} THEN c.seen END, c.n, c.prompt "
        f"FROM counts AS c JOIN totals AS t ON t.which = c.which AND t.seen = c.seen WHERE kinds <= {2 * MAX_VALUES}"
    )

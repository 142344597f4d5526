"""For each join: what share of either side finds a match, by day, and whether it finds only one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lineage.investigation.asker import to_float
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import origins, steps_above, time_columns
from lineage.investigation.model_sql.queries import AS_IT_IS, Variant
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.joins import Join, Side, is_looked_up
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Tally
from lineage.investigation.series.days import UNDATED, Series
from lineage.investigation.series.measures import clock_for
from lineage.investigation.series.period import Period, bucket_of, on_days
from lineage.investigation.series.statistics import MIN_ROWS, Jump, find_jumps
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.source import Source

MIN_JUMP_SHARE = 0.03
# A parent row that is this recent, such as a new customer, may have no children yet.
NEW_PARENT_DAYS = 3
# Of the rows without a match in all of history, this share may have had none before the fault.
PREEXISTING_SHARE = 0.15


@dataclass
class Matches:
    """How many rows of `side` find a match in `other`, by day. Rows with a null key are not counted."""

    case: Case
    join: Join
    side: Side
    other: Side
    time_column: str | None
    rows: Series = field(default_factory=dict)
    unmatched: Series = field(default_factory=dict)
    matched_twice: Series = field(default_factory=dict)
    # The rows of `side` whose key is not unique in `side`.
    sharing_a_key: Series = field(default_factory=dict)
    most_matches: float = 0
    # If `side` has no time column: the source whose days were used instead.
    dated_by: Source | None = None
    # The same join, seen from the other side.
    reverse: "Matches | None" = field(default=None, repr=False, compare=False)

    @property
    def is_lookup(self) -> bool:
        """Whether `other` is the parent, to judge by the names of the keys, or because the join is many-to-one."""
        if is_looked_up(self.other, self.side, self.case.read_set):
            return True
        if self.reverse is None or self.other.is_grouped or is_looked_up(self.side, self.other, self.case.read_set):
            return False
        matched = sum(self.reverse.rows.values()) - sum(self.reverse.unmatched.values())
        is_used_often = sum(self.reverse.matched_twice.values()) > 0.5 * matched
        return is_used_often and self.most_matches < self.reverse.most_matches

    @cached_property
    def jumps(self) -> list[Jump]:
        """Rises in the share of rows without a match, before today."""
        period = self.case.period
        totals = {day: rows for day, rows in self.rows.items() if day < period.today}
        return find_jumps(self.unmatched, totals, least=MIN_JUMP_SHARE, since=period.judged)

    @property
    def expects_a_match(self) -> bool:
        """Whether every row should have its match at once. An order has its lines, but a new customer has no orders."""
        side = self.side
        is_rate_table = side.is_by_day and not side.is_grouped and self.most_matches > 1
        if is_rate_table:
            return False
        if self._dates_the_number() or not is_looked_up(side, self.other, self.case.read_set):
            return True
        first_new_day = self.case.period.today - NEW_PARENT_DAYS
        return not any(jump.is_ramp or jump.days[-1] >= first_new_day for jump in self.jumps)

    def _dates_the_number(self) -> bool:
        number = self.case.number
        dating = {origin.step for origin in origins(Use(number.step, number.time_column or ""))}
        return any(origin.step in dating for origin in self.side.origins)

    @property
    def both_sides(self) -> dict[Step, list[str]]:
        """The steps and columns that `unmatched_rows` needs defined."""
        wanted = {self.side.step: [*self.side.columns, *filter(None, [self.time_column])]}
        wanted.setdefault(self.other.step, []).extend(self.other.columns)
        return wanted

    def unmatched_rows(self, days: Sequence[int], columns: str = "*") -> str:
        dialect = self.case.dialect
        queries = self.case.queries
        own_alias = dialect.name_of(self.side.alias)
        other_table = f"{queries.name(self.other.step)} AS {dialect.name_of(self.other.alias)}"
        tests = [f"{own_alias}.{dialect.name_of(key)} IS NOT NULL" for key in self.side.keys]
        if days and (clock := clock_for(dialect, self.side.step, self.time_column)):
            tests.append(on_days(clock, days))
        tests.append(f"NOT EXISTS (SELECT 1 FROM {other_table} WHERE {dialect.sql(self.join.condition)})")
        return f"SELECT {columns}\nFROM {queries.name(self.side.step)} AS {own_alias}\nWHERE " + "\n  AND ".join(tests)

    def share(self, part: Series) -> float:
        return sum(part.values()) / max(sum(self.rows.values()), 1)

    def tally(self, days: Sequence[int], figures: Iterable[Figures], *, counts_losses: bool = False) -> Tally:
        """A tally of the rows without a match. `figures` are those of all the sources."""
        what = f"rows of {self.side.name} without a match in {self.other.name}"
        # A recall rebuilds the models only after the source's repair is proven, so the tally reads none of them.
        from_sources = Variant(computed=frozenset(steps_above(self.both_sides)))
        steps = self.case.queries.with_steps(self.both_sides, from_sources)
        if not days:
            sql = f"{steps}\n{self.unmatched_rows([], 'COUNT(*)')}"
            return tallies.of_one_figure(
                what, sql, seen=sum(self.unmatched.values()), usual=0, leeway=PREEXISTING_SHARE
            )
        period = tallies.period_of(self.case, days)
        if self.dated_by:
            sql = _unmatched_by_source_day_query(self, self.dated_by, period, from_sources)
        else:
            clock = clock_for(self.case.dialect, self.side.step, self.time_column)
            assert clock is not None
            lost = self.unmatched_rows([], f"{period.bucket(clock)} AS on_day, 1 AS lost, 0 AS own_rows")
            every = f"SELECT {period.bucket(clock)}, 0, 1 FROM {self.case.queries.name(self.side.step)}"
            sql = f"{steps}\nSELECT on_day, SUM(lost), SUM(own_rows) FROM ({lost} UNION ALL {every}) AS counted"
            sql += " GROUP BY on_day"
        other_steps = {origin.step for origin in self.other.origins}
        awaited = [other for other in figures if other.source.step in other_steps and other.source.clock]
        return Tally(
            what=what,
            shows="bad rows",
            sql=sql,
            before=tallies.by_day(self.unmatched, days),
            loaded=tallies.loaded_shares(awaited) if awaited else (),
            counts_losses=counts_losses,
        )


def dating_column(step: Step, sources: Sequence[Source], preferred: Sequence[Step] = ()) -> str | None:
    """The step's column that comes from a source's time column. One from a `preferred` source wins."""
    source_times = {Use(source.step, source.time_column) for source in sources if source.time_column}
    fallback = None
    for column in time_columns(step):
        column_origins = set(origins(Use(step, column)))
        if not column_origins or not column_origins <= source_times:
            continue
        if any(origin.step in preferred for origin in column_origins):
            return column
        fallback = fallback or column
    return fallback


def read_matches(case: Case, join: Join, sources: Sequence[Source]) -> Iterator[Matches]:
    """The left side's matches, then the right side's. Nothing if the query failed."""
    both = [
        Matches(case, join, side, other, dating_column(side.step, sources, [origin.step for origin in side.origins]))
        for side, other in ((join.left, join.right), (join.right, join.left))
    ]
    answer = case.asker.ask(
        join.step.asset, f"join of {join.left.alias} and {join.right.alias}", _match_rates_query(case, both)
    )
    if answer is None:
        return
    for which, bucket, rows, unmatched, twice, sharing, most in answer.rows:
        matches = both[int(to_float(which))]
        day = bucket_of(bucket) if matches.time_column else UNDATED
        matches.rows[day] = to_float(rows)
        matches.unmatched[day] = to_float(unmatched)
        matches.matched_twice[day] = to_float(twice)
        matches.sharing_a_key[day] = to_float(sharing)
        matches.most_matches = max(matches.most_matches, to_float(most))
    left, right = both
    left.reverse = right
    right.reverse = left
    for matches in both:
        _date_by_source(matches, sources)
    yield from both


def _date_by_source(matches: Matches, sources: Sequence[Source]) -> None:
    """If a side has no time column, its unmatched keys get their days from the source that they came from."""
    source = _source_to_date_by(matches, sources)
    if source is None:
        return
    sql = _unmatched_by_source_day_query(matches, source, matches.case.period, AS_IT_IS)
    answer = matches.case.asker.ask(source.asset, "days of the keys without a match", sql)
    if answer is None:
        return
    unmatched = {bucket_of(day): to_float(count) for day, count, _ in answer.rows}
    rows = {bucket_of(day): to_float(count) for day, _, count in answer.rows}
    # The SQL may have changed the keys on the way, and then the source has none of them.
    if sum(unmatched.values()) < sum(matches.unmatched.values()) / 2:
        return
    scale = sum(rows.values()) / sum(matches.rows.values())
    matches.dated_by = source
    matches.rows = rows
    matches.unmatched = unmatched
    matches.matched_twice = {UNDATED: scale * sum(matches.matched_twice.values())}
    matches.sharing_a_key = {UNDATED: scale * sum(matches.sharing_a_key.values())}


def _source_to_date_by(matches: Matches, sources: Sequence[Source]) -> Source | None:
    if matches.time_column or sum(matches.unmatched.values()) < MIN_ROWS or not matches.is_lookup:
        return None
    key_steps = [origin.step for origin in matches.side.origins]
    source = next((source for source in sources if key_steps == [source.step]), None)
    return source if source and source.clock else None


def _unmatched_by_source_day_query(matches: Matches, source: Source, period: Period, variant: Variant) -> str:
    """For each day, the source's rows whose key finds no match, and those that have a key."""
    assert source.clock is not None
    dialect = matches.case.dialect
    column = matches.side.origins[0].column
    own_key = dialect.as_text.format(source.sql(column))
    lost_key = dialect.as_text.format(dialect.name_of(matches.side.keys[0]))
    lost = f"lost AS ({matches.unmatched_rows([], f'DISTINCT {lost_key} AS lost_key')})"
    return (
        f"{matches.case.queries.with_steps(matches.both_sides, variant, [lost])}\n"
        f"SELECT {period.bucket(source.clock)}, COUNT(lost_key), COUNT({source.sql(column)}) "
        f"FROM {source.rows([column])} LEFT JOIN lost ON lost_key = {own_key} GROUP BY 1"
    )


def _match_rates_query(case: Case, both: Sequence[Matches]) -> str:
    dialect = case.dialect
    wanted: dict[Step, list[str]] = {}
    counted = []
    selects = []
    for which, matches in enumerate(both):
        side = matches.side
        wanted.setdefault(side.step, []).extend([*side.columns, *filter(None, [matches.time_column])])
        clock = clock_for(dialect, side.step, matches.time_column)
        day = case.period.bucket(clock) if clock else dialect.date_literal.format("1900-01-01")
        columns = ", ".join(map(dialect.name_of, side.columns))
        keyed = " AND ".join(f"{dialect.name_of(key)} IS NOT NULL" for key in side.keys)
        dated = f"SELECT {columns}, {day} AS hw_day FROM {case.queries.name(side.step)} WHERE {keyed}"
        grouped = f"SELECT {columns}, hw_day, COUNT(*) AS hw_rows FROM ({dated}) AS d GROUP BY {columns}, hw_day"
        counted.append(f"side_{which} AS ({grouped})")
        selects.append(_select_one_direction(case, which, matches))
    variant = Variant(whole=any(_needs_all_history(case, matches) for matches in both))
    return case.queries.with_steps(wanted, variant, counted) + "\n" + " UNION ALL ".join(selects)


def _needs_all_history(case: Case, matches: Matches) -> bool:
    """A side that cannot be limited to recent days has old rows, so their parents must be read in full too."""
    windows = case.queries.windows
    if matches.time_column or any(origin.step in windows for origin in matches.side.origins):
        return False
    is_other_limited = any(origin.step in windows for origin in matches.other.origins)
    return is_other_limited and is_looked_up(matches.other, matches.side, case.read_set)


def _select_one_direction(case: Case, which: int, matches: Matches) -> str:
    dialect = case.dialect
    own = dialect.name_of(matches.side.alias)
    other = dialect.name_of(matches.other.alias)
    group_by = ", ".join(f"{own}.{dialect.name_of(column)}" for column in matches.side.columns)
    per_key = (
        f"SELECT {own}.hw_day, {own}.hw_rows, COALESCE(SUM({other}.hw_rows), 0) AS found "
        f"FROM side_{which} AS {own} LEFT JOIN side_{1 - which} AS {other} ON {dialect.sql(matches.join.condition)} "
        f"GROUP BY {group_by}, {own}.hw_day, {own}.hw_rows"
    )
    sums = ", ".join(f"SUM(CASE WHEN {test} THEN hw_rows END)" for test in ("found = 0", "found > 1", "hw_rows > 1"))
    return f"SELECT {which}, hw_day, SUM(hw_rows), {sums}, MAX(found) FROM ({per_key}) AS keyed GROUP BY hw_day"

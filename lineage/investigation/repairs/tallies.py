"""Builds tallies: queries that count a fault in a source's own rows. A recall runs them again to check the repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lineage.core.times import DAY
from lineage.investigation.case import Case
from lineage.investigation.result import Tally
from lineage.investigation.series.days import FUTURE, OLD, format_day, iso_day, real_days
from lineage.investigation.series.measures import clock_for
from lineage.investigation.series.period import OLD_DAY, Period, before, since
from lineage.investigation.sources.figures import MAX_DELAY_DAYS, Figures, had_arrived
from lineage.investigation.sources.source import Source
from lineage.sql.names import UPDATE_RANK, time_rank

# A tally counts by day for this long after its diagnosis. Later rows go into the bucket FUTURE.
DAYS_AHEAD = 90
# A tally includes this many days before the fault, to show what is usual.
REFERENCE_DAYS = 21
# The share by which an average may move by itself between a diagnosis and the repair.
ALLOWED_AVERAGE_DRIFT = 0.03
# If older rows are usually updated less often than this, a period without updates may be chance.
MIN_USUAL_UPDATES = 4


def period_of(case: Case, days: Sequence[int]) -> Period:
    period = case.period
    start = min([period.start, *(day - REFERENCE_DAYS for day in days[:1])])
    return replace(period, start=start, today=period.at // DAY + DAYS_AHEAD)


def by_day(series: Mapping[int, float], days: Sequence[int]) -> dict[str, float]:
    return {iso_day(day): round(series.get(day, 0.0), 2) for day in days}


def loaded_shares(sources: Sequence[Figures]) -> tuple[float, ...]:
    """For each age in days, the share of a day's rows that the slowest of these sources has usually loaded."""
    shares = []
    for age in range(MAX_DELAY_DAYS):
        arrived = [figures.arrived(figures.source.case.period.today - age) for figures in sources]
        shares.append(round(min(arrived, default=float(age > 0)), 3))
    return tuple(shares)


def bad_rows(
    figures: Figures, what: str, condition: str, seen: Mapping[int, float], days: Sequence[int], needs: Sequence[str]
) -> Tally:
    """Counts the rows that meet `condition`, which are rare on other days. `seen` is that count now."""
    sql = _daily_query(figures.source, days, f"{_count(condition)}, COUNT(*)", needs)
    return Tally(what=what, shows="bad rows", sql=sql, before=by_day(seen, days))


def commonest_value(source: Source, column: str, seen: Mapping[int, float], days: Sequence[int]) -> Tally:
    """Counts each day's rows with its commonest value, so that filling the bad rows with one value is no repair."""
    assert source.clock is not None
    period = period_of(source.case, days)
    name = source.sql(column)
    by_value = f"SELECT {period.bucket(source.clock)} AS on_day, {name}, COUNT({name}) AS n"
    by_value += f" FROM {source.rows([column], start=period.start)} GROUP BY 1, 2"
    sql = f"SELECT on_day, MAX(n), SUM(n) FROM ({by_value}) AS by_value GROUP BY on_day"
    return Tally(what=f"rows with the commonest {column}", shows="bad rows", sql=sql, before=by_day(seen, days))


def kept_rows(source: Source, rows: Mapping[int, float], bad_days: Sequence[int]) -> Tally:
    """Counts all rows. `rows` says how many of each day a repair must keep."""
    if source.clock is None or source.is_dimension or time_rank(source.time_column or "") >= UPDATE_RANK:
        # Its rows have no days, or move to another day when they are rewritten, so only the total is compared.
        sql = f"SELECT CAST(NULL AS DATE), COUNT(*), 0 FROM {source.rows((), whole=True)}"
        return Tally(what="rows", shows="kept rows", sql=sql, before={"": sum(rows.values())})
    period = period_of(source.case, ())
    before = by_day(rows, real_days(rows)) | ({OLD_DAY: rows[OLD]} if rows.get(OLD) else {})
    sql = f"SELECT {period.bucket(source.clock)}, COUNT(*), 0 FROM {source.rows(())} GROUP BY 1"
    return Tally(what="rows", shows="kept rows", sql=sql, before=before, bad_days=tuple(map(iso_day, bad_days)))


def kept_average(figures: Figures, column: str, first_bad_day: int) -> Tally | None:
    """Checks the average before the fault, because a correction of the bad amounts may hit older rows too."""
    source = figures.source
    until = first_bad_day - MAX_DELAY_DAYS
    older = [day for day in figures.rows if day == OLD or 0 <= day < until]
    non_null_rows = sum(figures.rows[day] - figures.of("nulls", column).get(day, 0) for day in older)
    total = sum(figures.of("sum", column).get(day, 0) for day in older)
    if source.clock is None or not total:
        return None
    average = total / non_null_rows
    mean = source.case.dialect.mean.format(source.sql(column))
    sql = f"SELECT ABS({mean} - ({average:.6g})) FROM {source.rows([column])} WHERE {before(source.clock, until)}"
    what = f"change in the average of {column} before {format_day(until)}"
    return of_one_figure(what, sql, seen=round(abs(average), 6), usual=0, leeway=ALLOWED_AVERAGE_DRIFT)


def missing_part(
    figures: Figures, what: str, condition: str, seen: Mapping[int, float], days: Sequence[int], needs: Sequence[str]
) -> Tally:
    """Counts the rows that meet `condition`, of which too few came. The other rows show how busy each day was."""
    counts = f"{_count(condition)}, COUNT(*) - {_count(condition)}"
    sql = _daily_query(figures.source, days, counts, needs)
    return Tally(what=what, shows="too few", sql=sql, before=by_day(seen, days), loaded=loaded_shares([figures]))


def all_rows(figures: Figures, days: Sequence[int], witness: Figures | None, *, are_too_few: bool) -> Tally:
    """Counts each day's rows. `witness` is another source, whose rows show how busy each day was."""
    source = figures.source
    sql = _daily_query(source, days, "COUNT(*) AS own_rows, 0 AS other_rows", ())
    if witness:
        both = f"{sql} UNION ALL {_daily_query(witness.source, days, '0, COUNT(*)', ())}"
        sql = f"SELECT on_day, SUM(own_rows), SUM(other_rows) FROM ({both}) AS counted GROUP BY on_day"
    return Tally(
        what="rows",
        shows="too few" if are_too_few else "too many",
        sql=sql,
        before=by_day(figures.rows, days),
        loaded=loaded_shares([figures]),
        witness_loaded=loaded_shares([witness]) if witness else (),
    )


def skipped_ids(figures: Figures, days: Sequence[int]) -> Tally:
    """Where ids are handed out in order, lost rows leave gaps between a day's first id and the next day's."""
    source = figures.source
    assert source.key is not None
    assert source.clock is not None
    assert figures.usual is not None
    period = period_of(source.case, days)
    first_id = f"MIN({source.case.dialect.as_float.format(source.sql(source.key))})"
    span = f"LEAD({first_id}) OVER (ORDER BY {source.clock.day}) - {first_id}"
    dated = f"{since(source.clock, period.start)} AND {before(source.clock, period.today)}"
    spans = f"SELECT {source.clock.day} AS on_day, COUNT(*) AS own_rows, {span} AS ids"
    spans += f" FROM {source.rows([source.key], start=period.start)} WHERE {dated} GROUP BY {source.clock.day}"
    lost = {day: max(figures.usual.expected.get(day, 0) - figures.rows.get(day, 0), 0) for day in days}
    return Tally(
        what=f"skipped values of {source.key}",
        shows="bad rows",
        sql=f"SELECT on_day, ids - own_rows, ids FROM ({spans}) AS spans WHERE ids IS NOT NULL",
        before=by_day(lost, days),
        # The first rows of the next day must be there too.
        loaded=(0.0, *loaded_shares([figures])),
        counts_losses=True,
    )


def rows_in_the_future(figures: Figures) -> Tally:
    source = figures.source
    return Tally(
        what=f"rows with a {source.time_column} in the future",
        shows="future rows",
        sql=_daily_query(source, [], "COUNT(*), COUNT(*)", ()),
        before={"": figures.rows[FUTURE]},
        counts_losses=True,
    )


def late_rows(source: Source, day: int, age: int) -> Tally:
    """For a day that has no late rows, though other days do. One is enough to show that the day was reloaded."""
    assert source.clock is not None
    assert source.load_column is not None
    is_late = f"{source.on_days([day])} AND NOT {had_arrived(source, age)}"
    sql = f"SELECT {_count(is_late)} FROM {source.rows([source.load_column])}"
    return of_one_figure(f"rows for {format_day(day)} that were loaded late", sql, seen=0, usual=1)


def missed_updates(source: Source, column: str, stopped_on: int) -> Tally | None:
    """A load that stopped also missed the changes to older rows. `column` has the time of each row's last change."""
    changed = clock_for(source.case.dialect, source.step, column)
    if changed is None or source.clock is None:
        return None
    as_long_before = 2 * stopped_on - source.case.period.today
    usual = _count(f"{since(changed, as_long_before)} AND {before(changed, stopped_on)}")
    figure = (
        f"CASE WHEN {_count(since(changed, stopped_on))} = 0 AND {usual} >= {MIN_USUAL_UPDATES} THEN {usual} ELSE 0 END"
    )
    older = before(source.clock, as_long_before)
    sql = f"SELECT {figure} FROM {source.rows([column], whole=True)} WHERE {older}"
    return of_one_figure(
        f"changes to older rows that seem lost since {format_day(stopped_on)}", sql, seen=None, usual=0
    )


def in_whole_table(
    source: Source,
    what: str,
    figure: str,
    needs: Sequence[str],
    *,
    seen: float | None,
    usual: float,
    leeway: float = 0.0,
) -> Tally:
    """For a fault that has no days. `figure` is an aggregate."""
    sql = f"SELECT {figure} FROM {source.rows(needs, whole=True)}"
    return of_one_figure(what, sql, seen=seen, usual=usual, leeway=leeway)


def rows_where(source: Source, what: str, condition: str, needs: Sequence[str], *, seen: float | None = None) -> Tally:
    """No row of the table should meet `condition`."""
    return in_whole_table(source, what, _count(condition), needs, seen=seen, usual=0)


def of_one_figure(what: str, sql: str, *, seen: float | None, usual: float, leeway: float = 0.0) -> Tally:
    return Tally(
        what=what, shows="one figure", sql=sql, before={} if seen is None else {"": seen}, usual=usual, leeway=leeway
    )


def _daily_query(source: Source, days: Sequence[int], counts: str, needs: Sequence[str]) -> str:
    assert source.clock is not None
    period = period_of(source.case, days)
    rows = source.rows(needs, start=period.start)
    return f"SELECT {period.bucket(source.clock)} AS on_day, {counts} FROM {rows} GROUP BY 1"


def _count(condition: str) -> str:
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"

"""Strays: rows without a day, because their time is null or their parent is missing.

Their load times, or the ids next to theirs, say on which days they belong.
"""

from dataclasses import replace
from statistics import median

from lineage.investigation.asker import to_float
from lineage.investigation.series.days import UNDATED, Series, real_days
from lineage.investigation.series.measures import clock_for
from lineage.investigation.series.period import bucket_of
from lineage.investigation.series.statistics import MIN_ROWS
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.source import Source

# In days, from a row's own time to its load.
USUAL_DELAYS = (0, 1, 2)


def with_strays(figures: Figures) -> Figures:
    """Adds the figures `strays` and, of those, `orphans`: the ones whose key could well be a parent's."""
    source = figures.source
    if not _may_have_strays(figures):
        return figures
    by_load = bool(figures.arrivals) and source.load_column is not None
    if not by_load and (source.is_large or not figures.has_ordered_ids):
        return figures
    answer = source.case.asker.ask(source.asset, "rows without a day", _query(source, by_load))
    if answer is None:
        return figures
    strays = {}
    orphans = {}
    for day, stray_rows, orphan_rows in answer.rows:
        strays[bucket_of(day)] = to_float(stray_rows)
        orphans[bucket_of(day)] = to_float(orphan_rows)
    delay = _likeliest_delay(figures, strays) if by_load else 0
    placed = {("strays", ""): _shift_earlier(strays, delay), ("orphans", ""): _shift_earlier(orphans, delay)}
    return replace(figures, values={**figures.values, **placed}, are_strays_placed=True)


def _may_have_strays(figures: Figures) -> bool:
    source = figures.source
    if source.clock is None or source.is_snapshot or figures.usual is None:
        return False
    if source.is_large:
        # The scan of a large table is limited by its times, so it has not met those that are null.
        return source.dated_by is None
    return figures.rows.get(UNDATED, 0) >= MIN_ROWS


def _query(source: Source, by_load: bool) -> str:
    assert source.clock is not None
    period = source.case.period
    own_day = period.bucket(source.clock)
    if by_load:
        loaded = clock_for(source.case.dialect, source.step, source.load_column)
        assert loaded is not None
        near_day = period.bucket(loaded)
    else:
        assert source.key is not None
        near_day = f"MAX({own_day}) OVER (ORDER BY {source.sql(source.key)} ROWS UNBOUNDED PRECEDING)"
    rows = source.rows(filter(None, [source.load_column, source.key]), whole=True)
    only_strays = f" WHERE {source.clock.value} IS NULL" if by_load else ""
    placed = f"SELECT {near_day} AS near_day, {own_day} AS own_day, {_is_orphan(source)} AS is_orphan FROM {rows}"
    counts = "near_day, COUNT(*), SUM(is_orphan)"
    return f"SELECT {counts} FROM ({placed}{only_strays}) AS placed WHERE own_day IS NULL GROUP BY near_day"


def _is_orphan(source: Source) -> str:
    """A key outside the range of the parent's is more likely spelt wrongly than lost."""
    if source.dated_by is None:
        return "0"
    reference, parent = source.dated_by
    assert parent.key is not None
    sizes = ["{0}", "LENGTH({0})"] if source.holds(reference) == "text" else ["{0}"]
    if source.holds(reference) not in ("text", "number"):
        sizes = [f"LENGTH({source.case.dialect.as_text})"]
    parents = parent.rows([parent.key])
    tests = []
    for size in sizes:
        theirs = size.format(parent.sql(parent.key))
        bounds = f"(SELECT MIN({theirs}) FROM {parents}) AND (SELECT MAX({theirs}) FROM {parents})"
        tests.append(f"{size.format(source.sql(reference))} BETWEEN {bounds}")
    return f"CASE WHEN parent_key IS NULL AND {' AND '.join(tests)} THEN 1 ELSE 0 END"


def _likeliest_delay(figures: Figures, strays: Series) -> int:
    """The delay from event to load that puts the strays on the days which lack the most rows."""
    usual = figures.usual
    assert usual is not None
    size = median(usual.expected.values())

    def fit(delay: int) -> float:
        total = 0.0
        for day in real_days(strays):
            expected = usual.expected.get(day - delay, 0.0) * figures.arrived(day - delay)
            total += strays[day] * min(expected - figures.rows.get(day - delay, 0), size)
        return total

    return max(USUAL_DELAYS, key=fit)


def _shift_earlier(series: Series, days: int) -> Series:
    return {day - days: series[day] for day in real_days(series)}

"""Compares a model's table, by day, with the result of its own SQL on its stored inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import median

from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR, MINUTE, format_time, span
from lineage.investigation.asker import to_float
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import tables_above
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.matches import dating_column
from lineage.investigation.result import Finding
from lineage.investigation.series.days import UNDATED, Series, format_day, format_days, iso_day, real_days
from lineage.investigation.series.measures import clock_for, is_amount, is_sensitive
from lineage.investigation.series.period import bucket_of, since
from lineage.investigation.series.statistics import MAD_TO_SIGMA
from lineage.investigation.sources.figures import Figures
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.verdict.proof import difference
from lineage.investigation.wording import format_percent, format_rows, short_name, table_name
from lineage.sql.clocks import Clock

# An incremental model does not update rows that changed after it loaded them, so it always differs a little.
MIN_INCREMENTAL_DRIFT = 0.04
LARGE_DRIFT = 0.08
# Before this hour, last night's build may still be running.
NIGHTLY_BUILD_DONE_BY = 6 * HOUR


@dataclass
class Comparison:
    step: Step
    time_column: str | None
    sql: str
    # By day: first the row count, and then a checksum of each column of the read set.
    stored: list[Series]
    computed: list[Series]

    @property
    def stored_rows(self) -> Series:
        return self.stored[0]

    @property
    def computed_rows(self) -> Series:
        return self.computed[0]

    @property
    def agrees(self) -> bool:
        return not any(map(difference, self.stored, self.computed))

    @cached_property
    def drifts(self) -> list[Series]:
        """For each figure and day, how much more the table has than its SQL gives, as a share."""
        return list(map(_drift, self.stored, self.computed))

    @property
    def row_drift(self) -> Series:
        return self.drifts[0]

    def worst_lag(self, day: int) -> float:
        """The lowest drift of any figure on the day. It is -1 if the table has nothing of that figure."""
        return min(drift.get(day, 0.0) for drift in self.drifts)

    def lacks_day(self, day: int) -> bool:
        return not self.stored_rows.get(day) and bool(self.computed_rows.get(day))

    @property
    def covers_only_a_batch(self) -> bool:
        """Whether the SQL gives only recent days: it has one run's dates in it, or its input keeps no history."""
        days = real_days(self.stored_rows)
        gives_older_days = any(self.computed_rows.get(day) for day in days[: len(days) // 2])
        return len(days) >= 10 and not gives_older_days and any(self.computed_rows.values())


def _drift(stored: Series, computed: Series) -> Series:
    usual = median([abs(computed[day]) for day in real_days(computed)] or [0.0])
    drift = {}
    for day in sorted({*stored, *computed}):
        size = max(abs(stored.get(day, 0)), abs(computed.get(day, 0)), 0.3 * usual)
        if size:
            drift[day] = (stored.get(day, 0) - computed.get(day, 0)) / size
    return drift


def compare(case: Case, step: Step, all_figures: Sequence[Figures]) -> Comparison | None:
    """None if the query failed."""
    time_column = _find_time_column(case, step, all_figures)
    is_the_number = time_column is not None and step is case.number.step
    clock = case.number.clock if is_the_number else clock_for(case.dialect, step, time_column)
    columns = list(filter(step.stored, case.read_set.columns[step]))
    sql = _comparison_query(case, step, columns, time_column, clock)
    answer = case.asker.ask(step.asset, "agreement with its SQL", sql)
    if answer is None:
        return None
    stored: list[Series] = [{} for _ in range(len(columns) + 1)]
    computed: list[Series] = [{} for _ in stored]
    for side, bucket, *cells in answer.rows:
        day = bucket_of(bucket) if clock else UNDATED
        for series, cell in zip(stored if side == "its table" else computed, cells, strict=True):
            series[day] = to_float(cell)
    return Comparison(step, time_column, answer.sql, stored, computed)


def _find_time_column(case: Case, step: Step, all_figures: Sequence[Figures]) -> str | None:
    if step is case.number.step:
        column = case.number.time_column
    else:
        sources = [figures.source for figures in all_figures]
        preferred = [source.step for source in sources if source.dates_the_number]
        column = dating_column(step, sources, preferred)
    return column if column and step.stored(column) else None


def _comparison_query(case: Case, step: Step, columns: list[str], time_column: str | None, clock: Clock | None) -> str:
    values = ", ".join(["COUNT(*)", *(_checksum(case, step, column) for column in columns)])
    day = case.period.bucket(clock, case.number.start) if clock else "1"
    ending = " GROUP BY 2" if clock else ""
    if clock and case.queries.windows:
        ending = f" WHERE {since(clock, case.number.start)}{ending}"
    needed = [*columns, *filter(None, [time_column])]
    variant = Variant(stored=_stored_inputs(case, step), computed=frozenset({step}), whole=clock is None)
    table = f"({case.queries.stored_rows(step, dict.fromkeys(needed))}) AS as_stored"
    return (
        f"{case.queries.with_steps({step: needed}, variant)}\n"
        f"SELECT 'its SQL', {day}, {values} FROM {case.queries.name(step)}{ending}\n"
        f"UNION ALL SELECT 'its table', {day}, {values} FROM {table}{ending}"
    )


def _checksum(case: Case, step: Step, column: str) -> str:
    """An aggregate that is likely to change if the column's values do."""
    name = case.dialect.name_of(column)
    stored = step.stored(column)
    if is_sensitive(case.graph, Use(step, column)):
        return f"COUNT({name})"
    if is_amount(step, column):
        return f"SUM({case.dialect.as_float.format(name)})"
    if stored and stored.holds == "boolean":
        return f"COUNT(CASE WHEN {name} THEN 1 END)"
    if stored and stored.holds == "text":
        return f"SUM(LENGTH({case.dialect.as_text.format(name)}))"
    return f"COUNT({name})"


def _stored_inputs(case: Case, step: Step) -> frozenset[Step]:
    """A view is computed from its SQL, which can be limited to recent days and still runs after a column's rename."""
    views = {urn for urn, asset in case.graph.assets.items() if asset.is_view}
    return frozenset(source for source in tables_above(step) if source.asset not in views)


def is_overdue(case: Case, urn: str) -> bool | None:
    """Whether the model should have been built again by now. None if its builds are not on record."""
    builds = case.builds.get(urn, ())
    if not builds:
        return None
    interval = _usual_build_interval(builds)
    allowed = interval or DAY
    if case.period.at - builds[-1] > allowed + max(allowed // 16, 30 * MINUTE):
        return True
    # It is also overdue if the job has run again since, and built the models that read it.
    next_run = builds[-1] + (0.95 * interval if interval else 2 * HOUR)
    built_later = [other for other, times in case.builds.items() if times and times[-1] > next_run]
    return any(urn in case.pipeline.above(other) for other in built_later)


def _usual_build_interval(builds: Sequence[int]) -> int | None:
    """The longest of the recent pauses between builds. None if there are too few to show a schedule."""
    pauses = [later - earlier for earlier, later in pairwise(builds) if later - earlier > 20 * MINUTE]
    return max(pauses[-10:]) if len(pauses) >= 3 else None


def difference_suspects(case: Case, comparison: Comparison, all_figures: Sequence[Figures]) -> Iterator[Suspect]:
    asset = comparison.step.asset
    model = DifferingModel(case, comparison, case.pipeline.is_incremental(asset), is_overdue(case, asset))
    if comparison.time_column is None:
        return model.undated_suspects()
    return model.dated_suspects(all_figures)


@dataclass(frozen=True)
class DifferingModel:
    """Finds which of a model's differences from its SQL are suspicious, and describes them."""

    case: Case
    comparison: Comparison
    is_incremental: bool
    # None if its builds are not on record.
    is_overdue: bool | None

    @property
    def builds(self) -> tuple[int, ...]:
        return self.case.builds.get(self.comparison.step.asset, ())

    def dated_suspects(self, all_figures: Sequence[Figures]) -> Iterator[Suspect]:
        all_days = real_days(self.comparison.row_drift)
        if self._has_extra_rows_every_day():
            yield self._suspect(all_days, by_rows=True)
            return
        days_by_rows = self._odd_days(self.comparison.row_drift)
        by_rows = bool(days_by_rows)
        odd_days = days_by_rows or self._days_with_other_values()
        days = [day for day in odd_days if self.is_overdue or not self._awaits_next_build(day, all_figures)]
        if days:
            if not self.is_incremental or len(days) <= 0.5 * len(all_days):
                yield self._suspect(days, by_rows=by_rows)
        elif odd_days:
            yield from self._note_pending_build(odd_days, by_rows=by_rows)

    def _has_extra_rows_every_day(self) -> bool:
        """Rows that were loaded before a change upstream would differ only up to the day of that change."""
        drift = self.comparison.row_drift
        whole_days = real_days(drift)[:-1]
        return self.is_incremental and bool(whole_days) and all(drift[day] > 0.3 for day in whole_days)

    def _days_with_other_values(self) -> list[int]:
        """The odd days of the column that has most of them."""
        # Values that change after loading are normal in an incremental model, so there only a large change counts.
        threshold = 0.2 if self.is_incremental else 0
        days_by_column = []
        for drift in self.comparison.drifts:
            days_by_column.append([day for day in self._odd_days(drift) if abs(drift[day]) > threshold])
        return max(days_by_column, key=len)

    def _odd_days(self, drift: Series) -> list[int]:
        # A monthly or weekly table has few rows, and the first of them starts before the judged days.
        first = self.case.number.start if len(drift) < 8 else self.case.period.judged
        days = [day for day in real_days(drift) if day >= first]
        if not self.is_incremental:
            return [day for day in days if abs(drift[day]) > 0.005]
        usual, spread = _median_and_spread(drift)
        limit = max(MIN_INCREMENTAL_DRIFT, 5 * spread)
        # A day that agrees with the SQL is never odd, even if most other days differ.
        return [day for day in days if min(abs(drift[day]), abs(drift[day] - usual)) > limit]

    def _awaits_next_build(self, day: int, all_figures: Sequence[Figures]) -> bool:
        """Whether the day's missing rows may have been loaded after a build that ran on time."""
        age = self.case.period.today - day
        if self.comparison.row_drift.get(day, 0.0) > 0.2:
            return False
        if age <= 0:
            return True
        # Not only the row count: a table of totals has its row for a day as soon as the first sale is in.
        lag = self.comparison.worst_lag(day)
        if lag > -0.5:
            return age == 1 or (lag > -0.3 and any(_is_still_loading(figures, day) for figures in all_figures))
        return age == 1 and self._is_todays_build_pending()

    def _is_todays_build_pending(self) -> bool:
        case = self.case
        if not self.builds:
            return case.period.at % DAY < NIGHTLY_BUILD_DONE_BY
        last_build = self.builds[-1]
        if last_build < case.period.today * DAY:
            return True
        input_builds = [case.builds.get(urn, ()) for urn in case.pipeline.above(self.comparison.step.asset)[1:]]
        return any(times and times[-1] > last_build for times in input_builds)

    def _note_pending_build(self, days: list[int], *, by_rows: bool) -> Iterator[Suspect]:
        case = self.case
        case.note(
            f"{short_name(self.comparison.step.asset)} has not been built since its newest input rows came.", days
        )
        # Even if the build is not late, it answers a complaint about a day that is largely missing.
        incomplete = [day for day in days if day < case.period.today and self.comparison.worst_lag(day) < -0.3]
        if incomplete and case.complaint and not self.is_incremental:
            yield replace(self._suspect(incomplete, by_rows=by_rows), kind=Kind.NOT_REBUILT, strength=Strength.ODD)

    def undated_suspects(self) -> Iterator[Suspect]:
        row_drift = self.comparison.row_drift.get(UNDATED, 0.0)
        is_far_off = any(abs(drift.get(UNDATED, 0.0)) > LARGE_DRIFT for drift in self.comparison.drifts)
        suspect = self._suspect([], by_rows=row_drift != 0)
        if self.is_incremental:
            is_clear = row_drift > MIN_INCREMENTAL_DRIFT
            weaker = replace(suspect, strength=Strength.ODD, least_effect=0.1)
        else:
            is_clear = row_drift > 0.002 or is_far_off
            weaker = replace(suspect, strength=Strength.LIKELY, least_effect=MIN_INCREMENTAL_DRIFT)
        if self.is_overdue or is_clear:
            yield suspect
        elif self.is_overdue is None or is_far_off:
            yield weaker

    def _suspect(self, days: list[int], *, by_rows: bool) -> Suspect:
        """`by_rows` if the row count gave it away, and not only the values."""
        comparison = self.comparison
        step = comparison.step
        stored, computed = self._row_totals(days)
        is_far_off = by_rows and bool(days) and abs(stored - computed) > 0.15 * max(stored, computed)
        return Suspect(
            asset=step.asset,
            kind=self._kind(days),
            days=days,
            finding=Finding(
                summary=self._summary(days, by_rows=by_rows),
                days=tuple(map(iso_day, days)),
                rows=round(abs(stored - computed)) or None,
                rows_sql=comparison.sql,
                advice=self._advice(days),
            ),
            observed=format_rows(stored) if stored != computed else "other values",
            expected=f"{format_rows(computed)}, as its SQL gives",
            reproduce=comparison.sql,
            strength=Strength.PLAIN if self.is_overdue or is_far_off else Strength.LIKELY,
            undo=Undo(Variant(stored=frozenset({step})), is_exact=True, is_reversed=True),
            last_good=self.builds[-1] if self.is_overdue else None,
        )

    def _row_totals(self, days: list[int]) -> tuple[float, float]:
        """The stored rows and the computed rows on these days, or in the whole table."""
        buckets = days or [UNDATED]
        stored = sum(self.comparison.stored_rows.get(day, 0) for day in buckets)
        computed = sum(self.comparison.computed_rows.get(day, 0) for day in buckets)
        return stored, computed

    def _newest_day_if_behind(self, days: list[int]) -> int | None:
        """The table's newest day, if the table ends before the last of these days."""
        stored_days = real_days(self.comparison.stored_rows)
        return stored_days[-1] if days and stored_days and stored_days[-1] < days[-1] else None

    def _was_left_out_of_job(self, days: list[int]) -> bool:
        if self.is_overdue:
            return True
        if self.is_overdue is None and self._newest_day_if_behind(days) is not None:
            return True
        stored, computed = self._row_totals(days)
        return not self.is_incremental and not days and stored <= computed

    def _kind(self, days: list[int]) -> Kind:
        stored, computed = self._row_totals(days)
        if stored == computed or self._was_left_out_of_job(days):
            return Kind.NOT_REBUILT
        return Kind.DUPLICATES if stored > computed else Kind.MISSING_ROWS

    def _summary(self, days: list[int], *, by_rows: bool) -> str:
        name = table_name(self.comparison.step.asset)
        stored, computed = self._row_totals(days)
        when = f"For {format_days(days)}, " if days else ""
        if by_rows and stored != computed:
            summary = f"{when}{name} has {format_rows(stored)}, and its SQL gives {computed:,.0f}."
        else:
            summary = f"{when}{name} holds other values than its SQL gives."
        if self.is_overdue:
            last_build = self.builds[-1]
            return (
                f"{summary} It was last built {span(self.case.period.at - last_build)} ago, "
                f"at {format_time(last_build)}."
            )
        newest = self._newest_day_if_behind(days)
        return summary if newest is None else f"{summary} Its newest rows are of {format_day(newest)}."

    def _advice(self, days: list[int]) -> str:
        name = table_name(self.comparison.step.asset)
        if self._was_left_out_of_job(days):
            return f"Find out why the job leaves {name} out. Build it, and then what reads it."
        how = "with a full refresh" if self.is_incremental else "in full"
        return f"Rebuild {name} {how}, and then what reads it."


def _median_and_spread(drift: Series) -> tuple[float, float]:
    values = [drift[day] for day in real_days(drift)] or [0.0]
    usual = median(values)
    return usual, MAD_TO_SIGMA * median(abs(value - usual) for value in values)


def _is_still_loading(figures: Figures, day: int) -> bool:
    if figures.arrivals and figures.arrived(day - 1) < 0.995:
        return True
    return figures.arrived(day) < 0.995


def describe_rewritten_history(comparison: Comparison) -> str:
    """Empty unless an incremental model's old days differ from its SQL, and its new days do not."""
    for drift in comparison.drifts:
        days = real_days(drift)
        differing = [day for day in days if abs(drift[day]) > LARGE_DRIFT / 4]
        if len(differing) < 0.5 * len(days) or len(days) < 10:
            continue
        usual = median(drift[day] for day in differing)
        has_agreeing_days_after = days[-1] > differing[-1]
        # Rows that change as they age drift gradually. A change of SQL or of an input makes a step.
        is_step = median(drift[day] for day in differing[-2:]) / usual > 0.6
        if abs(usual) >= LARGE_DRIFT and has_agreeing_days_after and is_step:
            name = short_name(comparison.step.asset)
            return (
                f"the rows that {name} stored up to {format_day(differing[-1])} differ by {format_percent(abs(usual))} "
                "from what its SQL gives today, and later ones do not, so its SQL or an input changed then"
            )
    return ""

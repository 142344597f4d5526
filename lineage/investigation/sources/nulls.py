"""Columns that are suddenly null or blank, as opposed to those that are filled in later."""

from collections.abc import Iterator, Sequence

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.origins import time_columns
from lineage.investigation.model_sql.patches import fill_nulls
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import FUTURE, UNDATED, format_days, iso_day
from lineage.investigation.series.statistics import MIN_ROWS, Jump, find_jumps, merge_jumps
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.loss_estimates import repeat_on_sound_days
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_percent, format_rows
from lineage.sql.names import LOAD_RANK, time_rank


def find_null_faults(figures: Figures) -> Iterator[Suspect]:
    source = figures.source
    for column in source.columns:
        if column == source.time_column:
            continue
        rises = [_find_rise(figures, column, kind) for kind in ("nulls", "blanks")]
        yield from filter(None, rises)
        if not any(rises) and (source.clock is None or source.is_looked_up):
            yield from _find_standing_nulls(figures, column)


def _jumps(figures: Figures, column: str, kind: str) -> list[Jump]:
    case = figures.source.case
    least = case.policy.signals.null_rate.min_jump
    hits = figures.of(kind, column)
    large = find_jumps(hits, figures.rows, least=least, since=case.period.judged)
    # In a column that was always filled, even a few percent are new.
    small = find_jumps(hits, figures.rows, least=least / 4, since=case.period.judged)
    return large or [jump for jump in small if jump.usual < 0.001]


def _find_rise(figures: Figures, column: str, kind: str) -> Suspect | None:
    source = figures.source
    rises = _jumps(figures, column, kind)
    if rises and _is_filled_later(figures, column, rises[-1]):
        later = rises.pop()
        source.case.note(f"{column} in {source.name} is filled in later, so the newest rows lack it.", later.days)
    jump = merge_jumps(rises)
    if jump is None:
        return None
    state = "null" if kind == "nulls" else "blank"
    value = "NULL" if kind == "nulls" else "''"
    test = f"{source.sql(column)} IS NULL" if kind == "nulls" else f"{source.sql(column)} = ''"
    what = f"rows in which {column} is {state}"
    counted = [tallies.bad_rows(figures, what, test, figures.of(kind, column), jump.days, [column])]
    if source.is_comparable(column):
        # Filling them all with one value is no repair.
        counted.append(tallies.commonest_value(source, column, figures.rows, jump.days))
    return Suspect(
        asset=source.asset,
        kind=Kind.NULL_RATE,
        column=column,
        days=jump.days,
        finding=Finding(
            summary=f"{column} is {state} in {format_percent(jump.share)} of the rows of {source.name} for "
            f"{format_days(jump.days)}, and usually in {format_percent(jump.usual)}.",
            days=tuple(map(iso_day, jump.days)),
            rows=round(jump.extra_rows),
            rows_sql=source.select_rows(source.on_days(jump.days), test),
            advice=f"Ask the owners of {source.name} why {column} stopped arriving, reload those days, and rebuild "
            "what reads it.",
            tallies=tuple(counted),
        ),
        observed=f"{format_percent(jump.share)} {state}",
        expected=f"about {format_percent(jump.usual)}",
        reproduce=source.count_by_day(jump.days[0], value=f"AVG(CASE WHEN {test} THEN 1.0 ELSE 0 END)", needs=[column]),
        strength=Strength.PLAIN,
        undo=repeat_on_sound_days(figures, jump.days, share=jump.extra_share, values={column: value}),
    )


def _is_filled_later(figures: Figures, column: str, jump: Jump) -> bool:
    """Its nulls grow towards the newest day; or it is a later time of the row, or is null when such a time is."""
    if not jump.is_current or _is_filled_in_youngest_rows(figures, column):
        return False
    later_times = [time for time in time_columns(figures.source.step) if time_rank(time) != LOAD_RANK]
    if jump.is_ramp or column in later_times:
        return True
    null_rows = _nulls_on(figures, column, jump.days)
    for time in later_times:
        null_times = _nulls_on(figures, time, jump.days)
        if null_times and abs(null_rows - null_times) <= 0.15 * null_rows and _jumps(figures, time, "nulls"):
            return True
    return False


def _is_filled_in_youngest_rows(figures: Figures, column: str) -> bool:
    """In a table dated by a later event, such as delivery, the youngest rows are dated ahead or not yet.

    They would lack a column that is filled in later most of all.
    """
    is_dated_later = time_rank(figures.source.time_column or "") == 2
    youngest_rows = sum(figures.rows.get(bucket, 0) for bucket in (FUTURE, UNDATED))
    return is_dated_later and _nulls_on(figures, column, (FUTURE, UNDATED)) < 0.2 * youngest_rows - MIN_ROWS


def _nulls_on(figures: Figures, column: str, days: Sequence[int]) -> float:
    return sum(figures.of("nulls", column).get(day, 0) for day in days)


def _find_standing_nulls(figures: Figures, column: str) -> Iterator[Suspect]:
    source = figures.source
    count = sum(figures.of("nulls", column).values())
    rows = sum(figures.rows.values())
    if not count or column in time_columns(source.step) or count / rows < 0.05 or count == rows:
        return
    test = f"{source.sql(column)} IS NULL"
    yield Suspect(
        asset=source.asset,
        kind=Kind.NULL_RATE,
        column=column,
        finding=Finding(
            summary=f"{column} is null in {format_rows(count)} of {source.name} ({format_percent(count / rows)}).",
            rows=round(count),
            rows_sql=source.select_rows(test),
            advice=f"Ask the owners of {source.name} to restore {column}, and rebuild what reads it.",
            tallies=(tallies.rows_where(source, f"rows in which {column} is null", test, [column], seen=count),),
        ),
        observed=f"{format_percent(count / rows)} null",
        expected="a value in each row",
        reproduce=f"SELECT COUNT(*) FROM {source.table_for_display()} WHERE {test}",
        strength=Strength.STANDING,
        undo=Undo(Variant(fill_nulls(source.case.dialect, source.step, column, is_amount=source.is_amount(column)))),
    )

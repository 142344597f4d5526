"""Category values that vanished along with their rows."""

from collections.abc import Sequence
from itertools import chain
from math import inf, log, sqrt
from statistics import median

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import Series, format_days, iso_day, real_days, runs_of, same_weekdays
from lineage.investigation.series.statistics import MIN_DAYS, MIN_ROWS, Usual, find_jumps, quantile
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.categories import Category
from lineage.investigation.sources.category_column import STATE_COLUMN, Column, rows_by_day, spoken_values
from lineage.investigation.sources.figures import log_ratio
from lineage.investigation.sources.loss_estimates import repeat_on_sound_days
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.wording import format_percent, format_rows

# A segment has vanished when it has less than this share of its usual rows.
VANISHED_SHARE = 0.3


def find_missing_segment(column: Column, new_shares: Series, calendar: Calendar) -> Suspect | None:
    """`new_shares` has, by day, the share of the rows with a value that is new, and may be one that was renamed."""
    vanished = _find_vanished_values(column, new_shares)
    if not vanished:
        return None
    values, days = _largest_segment(column, vanished)
    lost = sum(column.loss(value, days) for value in values)
    usual = column.figures.usual
    source = column.figures.source
    if usual is None or lost > 0.97:
        return None
    # Rows that are too young to have reached a state, such as 'delivered', are there under another value.
    may_be_young = _is_state_of_newest_days(column, days)
    if _are_rows_still_there(column, usual, days, lost, may_be_young=may_be_young):
        if may_be_young:
            text = f"The newest rows of {source.name} do not yet have the {column.name} {spoken_values(values)}."
            source.case.note(text, days)
        return None
    if all(day in source.case.holidays for day in days) and calendar.holiday(days):
        where = f"{source.name} has few rows with the {column.name} {spoken_values(values)} on {format_days(days)}"
        source.case.note(f"{where}, which was {calendar.holiday(days)}.", days)
        return None
    return _suspect(column, values, days, lost)


def _find_vanished_values(column: Column, new_shares: Series) -> dict[Category, list[int]]:
    vanished = {}
    for value in column.values:
        days = _days_without(column, value)
        if days and not _is_renamed(column, value, days, new_shares):
            vanished[value] = days
    return vanished


def _largest_segment(column: Column, vanished: dict[Category, list[int]]) -> tuple[list[Category], list[int]]:
    """The value that lost most, with those that vanished on much the same days; and its days."""
    largest = max(vanished, key=lambda value: column.loss(value, vanished[value]) * len(vanished[value]))
    days = vanished[largest]
    return [value for value in vanished if len(set(vanished[value]) & set(days)) > len(days) / 2], days


def _is_state_of_newest_days(column: Column, days: Sequence[int]) -> bool:
    newest = max(day for day in column.totals if column.figures.arrived(day) > 0.4)
    return days[-1] >= newest and bool(STATE_COLUMN.search(column.name))


def _are_rows_still_there(
    column: Column, usual: Usual, days: Sequence[int], lost: float, *, may_be_young: bool
) -> bool:
    """If the days have as many rows as ever, the segment's rows have another value now, or a null."""
    arrived_days = [day for day in days if column.figures.arrived(day) > 0.4]
    totals = {day: column.totals[day] / column.figures.arrived(day) for day in arrived_days}
    totals_with_segment = {day: rows / (1 - lost) for day, rows in totals.items()}
    fall = log_ratio(usual.ratio(arrived_days, totals))
    fall_if_lost = log(1 - lost)
    has_kept_rows = fall > fall_if_lost / 2 and usual.surprise(arrived_days, totals_with_segment) > 3.5
    if may_be_young:
        has_lost_rows = fall < fall_if_lost / 2 and usual.surprise(arrived_days, totals) < -3
        return has_kept_rows or not has_lost_rows or _has_more_nulls(column, days)
    # A busy day can hide a part of the loss.
    return (has_kept_rows and fall > fall_if_lost / 4) or _has_more_nulls(column, days)


def _is_renamed(column: Column, value: Category, days: Sequence[int], new_shares: Series) -> bool:
    return median(new_shares.get(day, 0.0) for day in days) >= 0.65 * column.loss(value, days)


def _has_more_nulls(column: Column, days: Sequence[int]) -> bool:
    null_jumps = find_jumps(column.figures.of("nulls", column.name), column.totals, least=0.05, since=0)
    return any(set(jump.days) & set(days) for jump in null_jumps)


def _days_without(column: Column, value: Category) -> list[int]:
    """The days on which the value has surely vanished."""
    days = _days_when_loaded(column, value)
    shares = {day: value.rows.get(day, 0) / column.totals[day] for day in days}
    if len(days) < MIN_DAYS:
        return []
    usual_share = quantile(shares.values(), 0.6)
    if not usual_share or min(shares.values()) >= VANISHED_SHARE * usual_share:
        return []
    if sum(value.rows.values()) < MIN_ROWS:
        return []
    seen = {day: value.rows.get(day, 0) for day in days}
    expected = {day: _expected_rows(column, value, day, shares, usual_share) for day in days}
    runs = _sure_runs(column, seen, expected)
    # A segment that often has a blank day is not missing.
    return list(chain.from_iterable(runs)) if len(runs) <= 2 else []


def _days_when_loaded(column: Column, value: Category) -> list[int]:
    """The days that are old enough to have the value's rows. A segment may always be loaded later than the rest."""
    figures = column.figures
    all_rows = sum(value.rows.values())
    is_prompt = not figures.arrivals or sum(value.prompt.values()) >= 0.7 * figures.arrivals[1] * all_rows
    return [day for day in real_days(column.totals) if figures.arrived(day) > (0.4 if is_prompt else 0.97)]


def _expected_rows(column: Column, value: Category, day: int, shares: Series, usual_share: float) -> float:
    figures = column.figures
    weekday_shares = [shares[other] for other in same_weekdays(day, list(shares)) if other in shares]
    is_rare_on_weekday = len(weekday_shares) >= 2 and quantile(weekday_shares, 0.7) < usual_share / 2
    share = min(median(weekday_shares) if is_rare_on_weekday else usual_share, 0.97)
    # The two counts come from separate queries, and a load may land between them.
    other_rows = max(column.totals[day] - value.rows.get(day, 0), 0)
    by_other_values = other_rows * share / (1 - share)
    # The other values may have many rows by chance, so the day's usual size limits the estimate.
    by_usual_day = figures.usual.expected.get(day, inf) * figures.arrived(day) * share if figures.usual else inf
    return min(by_other_values, (by_other_values + by_usual_day) / 2, 1.4 * by_usual_day)


def _sure_runs(column: Column, seen: Series, expected: Series) -> list[list[int]]:
    """The runs of days on which a value has so few of its expected rows that chance does not explain it."""
    low_days = [day for day in seen if seen[day] < VANISHED_SHARE * expected[day]]
    spread, clumping = _noise_on([day for day in seen if day not in low_days], seen, expected)
    first_day = next(iter(seen))
    sure = []
    for run in runs_of(low_days):
        # A segment that lacks the first days is new.
        if run[0] <= first_day or run[-1] < column.figures.source.case.period.judged:
            continue
        run_expected = sum(expected[day] for day in run)
        run_seen = sum(seen[day] for day in run)
        # Of many values on many days, some will lack a dozen rows by chance.
        min_distance = (7.4 + len(column.values) / 25) * sqrt(clumping)
        is_beyond_chance = 2 * (sqrt(run_expected) - sqrt(run_seen)) >= min_distance
        if is_beyond_chance and log((run_expected + 0.5) / (run_seen + 0.5)) >= 4.5 * spread / sqrt(len(run)):
            sure.append(run)
    return sure


def _noise_on(sound_days: list[int], seen: Series, expected: Series) -> tuple[float, float]:
    """The spread of the logarithm of seen over expected; and the variance, as a multiple of that of single rows."""
    spread = 1.5 * median(abs(log((seen[day] + 0.5) / (expected[day] + 0.5))) for day in sound_days)
    # Rows that come in groups, as the lines of an order do, vary more than single ones.
    squared_errors = [(seen[day] - expected[day]) ** 2 / expected[day] for day in sound_days if expected[day] > 0]
    return spread, max(median(squared_errors or [0]) / 0.6, 1)


def _suspect(column: Column, values: Sequence[Category], days: list[int], lost: float) -> Suspect:
    source = column.figures.source
    test = column.has_any_of(values)
    by_day = rows_by_day(values, days)
    seen = sum(by_day.values())
    others = sum(column.totals[day] for day in days) - seen
    usual_share = min(lost + seen / (seen + others), 0.97)
    expected = others * usual_share / (1 - usual_share)
    named = [value.name for value in values if value.name is not None]
    which = f"the {column.name} {spoken_values(values)}" if named else f"one {column.name}"
    rows_sql = source.count_by_day(days[0], test, needs=[column.name])
    lasting = column.lasting_test(values, days[0])
    tally = tallies.missing_part(column.figures, f"rows with {which}", lasting, by_day, days, [column.name])
    return Suspect(
        asset=source.asset,
        kind=Kind.MISSING_ROWS,
        days=days,
        finding=Finding(
            summary=f"For {format_days(days)}, {source.name} has {format_rows(seen) if seen else 'no rows'} with "
            f"{which}, where about {expected:,.0f} are usual ({format_percent(usual_share)} of its rows).",
            days=tuple(map(iso_day, days)),
            segment={column.name: named[0]} if named else {},
            rows=round(expected - seen),
            rows_sql=rows_sql,
            advice=f"Ask the owners of {source.name} why that segment stopped arriving, reload those days, and rebuild "
            "what reads it.",
            tallies=(replace(tally, is_of_a_segment=True),),
        ),
        observed=format_rows(seen),
        expected=f"about {expected:,.0f}",
        reproduce=rows_sql,
        strength=Strength.PLAIN if seen < 0.05 * expected and expected >= 30 else Strength.LIKELY,
        undo=repeat_on_sound_days(
            column.figures,
            days,
            share=1 - seen / expected,
            where=test,
            needs=[column.name],
            share_of_all=None if column.literals else lost,
        ),
    )

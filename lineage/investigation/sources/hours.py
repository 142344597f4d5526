"""The hours of the day: some that have no rows, or all moved by a change of time zone."""

from collections.abc import Iterator, Sequence
from math import log
from statistics import median

from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR
from lineage.investigation import tallies
from lineage.investigation.days import Series, iso_day, real_days, runs_of, spoken_days
from lineage.investigation.patches import changing
from lineage.investigation.queries import Variant
from lineage.investigation.result import Finding, Tally
from lineage.investigation.sources.categories import Categories
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.repeating import repeat_on_sound_days
from lineage.investigation.statistics import FEWEST_DAYS, quantile
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import percent

HOURS = range(24)
# Chance leaves hours that usually have this many rows empty less than once in a million times.
FEWEST_MISSED = 16
LEAST_SHARE = 0.04
# As logarithms of how much likelier a day's hours are if shifted: for one day, and for the whole stretch.
SHIFTED_DAY = 4.0
SHIFTED_STRETCH = 25.0
LEAST_KEPT = 0.55

ByHour = dict[int, Series]


def hours(figures: Figures, categories: Categories) -> Iterator[Suspect]:
    by_hour = categories.hours
    days = [day for day in real_days(figures.rows) if day in figures.days]
    # A loader's hours, or a parent's, say nothing of this table's rows.
    if len(by_hour) < 6 or len(days) < FEWEST_DAYS or figures.source.dated_by:
        return
    judged = [day for day in days if day >= figures.source.case.period.judged]
    shapes = {day: _usual_shape(figures, by_hour, day, days) for day in judged}
    shifted = _shifted(figures, by_hour, shapes)
    if shifted:
        yield shifted
    moved = range(min(shifted.days) - 1, max(shifted.days) + 2) if shifted else ()
    gaps = {day: gap for day in judged if day not in moved and (gap := _gap(figures, categories, day, shapes[day]))}
    for run in runs_of(gaps):
        if all(day in figures.source.case.holidays for day in run):
            figures.source.case.note(f"{figures.source.name} had short hours on {spoken_days(run)}, a holiday.", run)
            gaps = {day: gap for day, gap in gaps.items() if day not in run}
    if gaps:
        yield _missing(figures, by_hour, gaps, shapes)


def _usual_shape(figures: Figures, by_hour: ByHour, day: int, days: Sequence[int]) -> list[float]:
    """Each hour's share of a day. The older days count, since a fault lasts to the newer ones."""
    others = [other for other in days if other != day]
    older = others[: max(len(others) * 3 // 5, FEWEST_DAYS - 1)]
    alike = [other for other in others if (other - day) % 7 == 0]
    total = sum(figures.rows[other] for other in older)
    shape = []
    for hour in HOURS:
        rows = by_hour.get(hour, {})
        share = (sum(rows.get(other, 0) for other in older) + 0.1) / total
        # A shop may close early on Sundays.
        is_closed = len(alike) >= 2 and sum(figures.rows[other] for other in alike) * share >= 8
        is_closed = is_closed and sum(bool(rows.get(other)) for other in alike) <= len(alike) // 4
        shape.append(0.1 / total if is_closed else share)
    return [share / sum(shape) for share in shape]


def _counts(by_hour: ByHour, day: int) -> list[float]:
    return [by_hour.get(hour, {}).get(day, 0.0) for hour in HOURS]


def _gap(figures: Figures, categories: Categories, day: int, shape: list[float]) -> list[int] | None:
    """The longest stretch of hours that has next to none of its usual rows."""
    by_hour = categories.hours
    counts = _counts(by_hour, day)
    usual = figures.usual
    size = usual.expected[day] * figures.arrived(day) if usual else figures.rows[day]
    empty = [hour for hour in HOURS if counts[hour] <= 0.04 * shape[hour] * size]
    stretch = max(runs_of(empty), key=lambda run: sum(shape[hour] for hour in run), default=[])
    share = sum(shape[hour] for hour in stretch)
    if not LEAST_SHARE <= share < 0.995:
        return None
    # The other hours show how busy the day was, unless few are left.
    busy = min(sum(counts) / (1 - share), size * 1.3) if share < 0.7 else size
    # The last hours of a day may come with the next load. If so, the day has about as many rows as usual by now.
    late = 1 - figures.arrived(day)
    is_short = sum(counts) < (1 - share / 2) * size
    may_be_late = stretch[-1] == HOURS[-1] and share < (1.3 if is_short else 2) * late
    if may_be_late and not _are_loaded_promptly(figures, categories, day, stretch):
        return None
    # Rows that a dimension lacks matter only if they are looked up, and then the join shows it.
    fewest = FEWEST_MISSED * (3 if figures.source.is_dimension else 1)
    is_beyond_chance = busy * share >= fewest * _clumping(figures, by_hour, day, stretch, share)
    return stretch if is_beyond_chance and not _is_common(by_hour, figures, day, stretch) else None


def _are_loaded_promptly(figures: Figures, categories: Categories, day: int, stretch: list[int]) -> bool:
    """Whether, on nearly every other day, most rows of these hours had come by this time on the next."""
    if day >= figures.source.case.period.today or not figures.arrivals:
        return False
    shares = []
    for other in real_days(figures.rows):
        rows = sum(categories.hours.get(hour, {}).get(other, 0) for hour in stretch)
        prompt = sum(categories.prompt_hours.get(hour, {}).get(other, 0) for hour in stretch)
        if rows and other < day - 3:
            shares.append(prompt / rows)
    return len(shares) >= FEWEST_DAYS and quantile(shares, 0.1) > 0.55


def _clumping(figures: Figures, by_hour: ByHour, day: int, stretch: list[int], share: float) -> float:
    """How many times further than single rows these hours' rows stray on other days, as those of one visit do."""
    others = [other for other in real_days(figures.rows) if other != day and other in figures.days]
    seen = {other: sum(by_hour.get(hour, {}).get(other, 0) for hour in stretch) for other in others}
    expected = {other: figures.rows[other] * share for other in others if seen[other]}
    strays = [(seen[other] - rows) ** 2 / rows for other, rows in expected.items()]
    # The median of a squared standard deviation is 0.45.
    return max(median(strays or [0.0]) / 0.45, 1.0)


def _is_common(by_hour: ByHour, figures: Figures, day: int, stretch: list[int]) -> bool:
    """Rows that come in bursts leave gaps on many days."""
    earlier = [other for other in real_days(figures.rows) if other < day][:14]
    blank = [other for other in earlier if not any(by_hour.get(hour, {}).get(other) for hour in stretch)]
    return len(blank) >= 2


def _shifted(figures: Figures, by_hour: ByHour, shapes: dict[int, list[float]]) -> Suspect | None:
    def gain(day: int, shift: int) -> float:
        floor = 0.002
        shape = shapes[day]
        counts = _counts(by_hour, day)
        return sum(counts[hour] * log((shape[(hour - shift) % 24] + floor) / (shape[hour] + floor)) for hour in HOURS)

    def fits(day: int, shift: int) -> bool:
        """Hours that are cut off also look a little shifted, but leave the shifted shape part empty."""
        counts = _counts(by_hour, day)
        # A shift loses no rows, except on its first day.
        if figures.usual and sum(counts) < LEAST_KEPT * figures.usual.expected[day] * figures.arrived(day):
            return False
        lacking = sum(shapes[day][(hour - shift) % 24] for hour in HOURS if not counts[hour])
        return lacking * sum(counts) < FEWEST_MISSED or lacking < 0.08

    best: tuple[float, int, list[int]] = (SHIFTED_STRETCH, 0, [])
    for shift in range(-11, 13):
        for run in runs_of(day for day in shapes if gain(day, shift) >= SHIFTED_DAY):
            if sum(fits(day, shift) for day in run) >= len(run) / 2:
                best = max(best, (sum(gain(day, shift) for day in run), shift, run))
    _, shift, days = best
    # One hour is the clocks changing. Around a holiday, people keep other hours.
    holidays = [day for day in days if day in figures.source.case.holidays]
    if abs(shift) < 2 or holidays == days or (holidays and abs(shift) < 3):
        return None
    return _shift_suspect(figures, shift, days, _overfilled(figures, by_hour, shapes[days[0]], shift, days))


def _overfilled(figures: Figures, by_hour: ByHour, shape: list[float], shift: int, days: list[int]) -> Tally:
    """Of the rows in the quiet hours that the shift moved busy ones to."""
    clock = figures.source.clock
    assert clock is not None
    gains = {hour: shape[(hour - shift) % 24] / shape[hour] for hour in HOURS}
    quiet = [hour for hour in HOURS if gains[hour] >= min(3, max(gains.values()) ** 0.5)]
    seen = {day: sum(_counts(by_hour, day)[hour] for hour in quiet) for day in days}
    condition = f"{clock.hour} IN ({', '.join(map(str, quiet))})"
    return tallies.bad_rows(figures, "rows in hours that are usually quiet", condition, seen, days, ())


def _shift_suspect(figures: Figures, shift: int, days: list[int], tally: Tally) -> Suspect:
    source = figures.source
    dialect = source.case.dialect
    assert source.clock is not None
    assert source.time_column is not None
    name = source.sql(source.time_column)
    # The first day's rows have spilled into the day before, or the last day's into the next.
    start = source.clock.literal(days[0] * DAY + min(shift, 0) * HOUR)
    end = source.clock.literal((days[-1] + 1) * DAY + max(shift, 0) * HOUR)
    is_shifted = f"{name} >= {start}" + ("" if days[-1] + 1 >= source.case.period.today else f" AND {name} < {end}")
    undo = None
    if not source.clock.is_parsed and source.parsed_by_sql is None:
        back = f"CASE WHEN {is_shifted} THEN {dialect.plus_seconds.format(name, -shift * 3600)} ELSE {name} END"
        undo = Undo(Variant(changing(dialect, source.step, needs=(), values={source.time_column: back})))
    rows_sql = (
        f"SELECT {source.clock.day} AS on_day, {source.clock.hour} AS at_hour, COUNT(*)\nFROM {source.for_people()}\n"
        f"WHERE {source.on_days(range(days[0] - 2, days[-1] + 1))}\nGROUP BY 1, 2 ORDER BY 1, 2"
    )
    moved = f"{abs(shift)} hours {'later' if shift > 0 else 'earlier'}"
    return Suspect(
        asset=source.asset,
        kind=Kind.TIME_SHIFT,
        column=source.time_column,
        days=days,
        finding=Finding(
            summary=f"For {spoken_days(days)}, the times in {source.time_column} of {source.name} are about {moved} "
            "than usual, as after a change of time zone.",
            days=tuple(map(iso_day, days)),
            rows=round(sum(figures.rows[day] for day in days)),
            rows_sql=rows_sql,
            advice=f"Ask the owners of {source.name} which time zone {source.time_column} is in now, reload those days "
            "in the old one, and rebuild what reads it.",
            tallies=(tally,),
        ),
        observed=moved,
        expected="the usual hours",
        reproduce=rows_sql,
        strength=Strength.PLAIN,
        undo=undo,
    )


def _missing(figures: Figures, by_hour: ByHour, gaps: dict[int, list[int]], shapes: dict[int, list[float]]) -> Suspect:
    source = figures.source
    assert source.clock is not None
    days = sorted(gaps)
    first = round(median(gap[0] for gap in gaps.values()))
    last = max(round(median(gap[-1] for gap in gaps.values())), first)
    shares = {day: sum(shapes[day][hour] for hour in gaps[day]) for day in days}
    typical = sum(shapes[days[0]][first : last + 1])
    missed = sum(figures.usual.expected[day] * shares[day] for day in days) if figures.usual else None
    test = f"{source.clock.hour} BETWEEN {first} AND {last}"
    when = f"after {first:02}:00" if last == HOURS[-1] else f"from {first:02}:00 to {last + 1:02}:00"
    rows_sql = source.count_by_day(days[0], test)
    seen = {day: sum(_counts(by_hour, day)[first : last + 1]) for day in days}
    weights = {day: shares[day] / typical for day in days if not 0.9 < shares[day] / typical < 1.1}
    is_cut_short = days == [source.case.period.today - 1] and last == HOURS[-1] and not figures.arrivals
    strength = Strength.PLAIN if last > first else Strength.LIKELY
    if is_cut_short:
        # Without load times, yesterday's last hours may simply not be due yet.
        strength = Strength.LIKELY if typical > 0.3 else Strength.ODD
    return Suspect(
        asset=source.asset,
        kind=Kind.MISSING_ROWS,
        days=days,
        finding=Finding(
            summary=f"For {spoken_days(days)}, {source.name} has no rows {when} UTC, hours that usually hold "
            f"{percent(typical)} of a day's rows.",
            days=tuple(map(iso_day, days)),
            rows=None if missed is None else round(missed),
            rows_sql=rows_sql,
            advice=f"Find out why the load of {source.name} skips those hours, reload those days, and rebuild what "
            "reads it.",
            tallies=(tallies.missing_part(figures, f"rows {when} UTC", test, seen, days, ()),),
        ),
        observed=f"no rows {when}",
        expected=f"{percent(typical)} of the day's rows",
        reproduce=rows_sql,
        strength=strength,
        undo=repeat_on_sound_days(figures, days, where=test, weights=weights),
    )

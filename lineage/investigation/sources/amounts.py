"""Amounts that changed their unit or sign, fell to zero, or have rows far beyond the usual ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp, log, log10, sqrt
from statistics import NormalDist, median

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.patches import change_rows
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding, Tally
from lineage.investigation.series.days import FUTURE, Series, format_days, iso_day, real_days, runs_of
from lineage.investigation.series.statistics import (
    MAD_TO_SIGMA,
    MIN_DAYS,
    SURE_SIGMAS,
    find_jumps,
    fit_usual,
    merge_jumps,
    quantile,
)
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.witnesses import Witnesses
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_amount, format_list, format_percent, format_ratio

# A move within this factor may be a price or a promotion. A larger one is hardly business.
MAX_BUSINESS_FACTOR = 2.2
# Where rows are daily totals, a busy day moves their amounts, by up to this factor if other sources agree.
MAX_SHARED_FACTOR = 5.0
# A row is out of range when it is this many times the largest that most days have.
OUTLIER_FACTOR = 6.0
# With fewer, the spread of a day's rows is mostly chance.
MIN_ROWS_FOR_SPREAD = 20


@dataclass(frozen=True)
class Amount:
    """The figures of one column that holds an amount, such as a price."""

    figures: Figures
    column: str

    def of(self, kind: str) -> Series:
        return self.figures.of(kind, self.column)

    @property
    def filled(self) -> Series:
        return {day: rows - self.of("nulls")[day] for day, rows in self.figures.rows.items()}

    @property
    def non_zero(self) -> Series:
        counts = {day: rows - self.of("zeros")[day] for day, rows in self.filled.items()}
        return {day: counts[day] for day in real_days(counts) if counts[day] > 0}

    def mean(self, days: Sequence[int]) -> float:
        return sum(self.of("sum")[day] for day in days) / max(sum(self.filled[day] for day in days), 1)

    def usual_mean(self, bad: Sequence[int]) -> float:
        return self.mean([day for day in real_days(self.filled) if day not in bad])

    def deviation(self, day: int) -> float:
        """The standard deviation of the logarithms of the day's values."""
        return sqrt(max(self.of("log squared")[day] - self.of("log")[day] ** 2, 0.0))

    def tally(self, state: str, condition: str, seen: Series, days: Sequence[int]) -> Tally:
        what = f"rows in which {self.column} is {state}"
        return tallies.bad_rows(self.figures, what, condition, seen, days, [self.column])

    def tally_beyond(self, limit: float, days: Sequence[int], *, above: bool) -> Tally:
        """`limit` is a logarithm. How many rows are beyond it is reckoned from each day's typical row."""
        seen = {}
        for day in days:
            below = NormalDist(self.of("log").get(day, 0), self.deviation(day) + 0.01).cdf(limit)
            seen[day] = max(self.non_zero.get(day, 0) * (1 - below if above else below), 1.0)
        state = f"{'above' if above else 'below'} {format_amount(exp(limit))}"
        size = f"ABS(NULLIF({self.figures.source.sql(self.column)}, 0))"
        return self.tally(state, f"{size} {'>' if above else '<'} {exp(limit):.4g}", seen, days)


def find_amount_faults(figures: Figures, calendar: Calendar, witnesses: Witnesses) -> Iterator[Suspect]:
    if _is_date_table(figures):
        return
    for column in figures.source.columns:
        values = Amount(figures, column)
        if len(values.of("sum")) < MIN_DAYS:
            continue
        suspect = (
            _find_negatives_or_zeros(values)
            or _find_change_of_size(values, calendar, witnesses)
            or _find_outliers(values, calendar)
        )
        if suspect and (suspect.strength == Strength.PLAIN or not figures.is_thin_dimension):
            yield suspect


def _is_date_table(figures: Figures) -> bool:
    """A date dimension has one row for each day, also for days to come. Its numbers are parts of the date."""
    return bool(figures.rows.get(FUTURE)) and all(figures.rows[day] == 1 for day in real_days(figures.rows))


def _find_negatives_or_zeros(values: Amount) -> Suspect | None:
    source = values.figures.source
    name = source.sql(values.column)
    since = source.case.period.judged
    if jump := merge_jumps(find_jumps(values.of("negatives"), values.filled, least=0.04, since=since)):
        what = f"is negative in {format_percent(jump.share)} of the rows, and usually in {format_percent(jump.usual)}"
        tally = values.tally("negative", f"{name} < 0", values.of("negatives"), jump.days)
        return _suspect(values, jump.days, what, f"{name} < 0", f"-{name}", tally, rows=jump.extra_rows)
    zeros = find_jumps(values.of("zeros"), values.filled, least=0.08, since=since)
    if zeros and zeros[-1].is_ramp:
        source.case.note(f"{values.column} in {source.name} is filled in later.", zeros.pop().days)
    if jump := merge_jumps(zeros):
        what = f"is zero in {format_percent(jump.share)} of the rows, and usually in {format_percent(jump.usual)}"
        typical = values.usual_mean(jump.days) * min(jump.extra_share / jump.share, 1 / max(1 - jump.usual, 0.01))
        tally = values.tally("zero", f"{name} = 0", values.of("zeros"), jump.days)
        return _suspect(values, jump.days, what, f"{name} = 0", f"{typical:.6g}", tally, rows=jump.extra_rows)
    return None


@dataclass(frozen=True)
class Sizes:
    """How large an amount's typical row is on each day, against what is usual. Sizes are logarithms."""

    # By day: the rows that are neither null nor zero, and how far their typical size is from the usual.
    counts: Series
    moves: Series
    # The usual standard deviation within a day, and the variance from one day to another.
    deviation: float
    variance_between_days: float
    # The days with rows of two very different sizes, as when one segment changed its unit.
    split_days: set[int]

    def surprise(self, days: Sequence[int]) -> float:
        """In standard deviations."""
        rows = sum(self.counts[day] for day in days)
        move = sum(self.moves[day] * self.counts[day] for day in days) / rows
        return move / sqrt(1.2 * self.deviation**2 / rows + self.variance_between_days * (0.8 / len(days) + 0.2))

    def median_move(self, days: Sequence[int]) -> float:
        return median(self.moves[day] for day in days)


def _measure_sizes(values: Amount) -> Sizes | None:
    counts = values.non_zero
    typical = {day: exp(values.of("log")[day]) for day in counts}
    if len(typical) < MIN_DAYS:
        return None
    deviation = quantile([values.deviation(day) for day in counts], 0.6)
    split_days = _find_split_days(values, deviation)
    # A split day is no guide to a usual day.
    unsplit = {day: typical[day] for day in typical if day not in split_days}
    usual = fit_usual(unsplit, list(typical), are_counts=False)
    if usual is None:
        return None
    # The spread between days already includes the sampling error of a day with the usual number of rows.
    variance_between_days = max(usual.spread**2 - deviation**2 / median(counts.values()), 0.02**2)
    moves = {day: log(typical[day] / usual.expected[day]) for day in counts}
    return Sizes(counts, moves, deviation, variance_between_days, split_days)


def _find_split_days(values: Amount, usual_deviation: float) -> set[int]:
    large_days = [day for day, rows in values.non_zero.items() if rows >= MIN_ROWS_FOR_SPREAD]
    return {day for day in large_days if values.deviation(day) > 1.8 * usual_deviation + 0.2}


def _find_change_of_size(values: Amount, calendar: Calendar, witnesses: Witnesses) -> Suspect | None:
    """Days on which the typical row is larger or smaller than usual, as after a change of unit."""
    sizes = _measure_sizes(values)
    if sizes is None:
        return None
    for sign in (1, -1):
        runs = []
        for run in _moved_runs(values, sizes, sign):
            if reason := _business_reason(values, sizes, run, calendar, witnesses):
                _note_as_business(values, sizes, run, reason)
            else:
                runs.append(run)
        days = [day for run in runs for day in run]
        # A change of unit does not come and go. The mix of a few rows does.
        is_mix = len(runs) > 2 and abs(sizes.median_move(days)) < log(MAX_SHARED_FACTOR)
        if days and not is_mix:
            return _changed_size_suspect(values, sizes, days)
    return None


def _moved_runs(values: Amount, sizes: Sizes, sign: int) -> list[list[int]]:
    """The runs of days that surely moved up (`sign` 1) or down (-1), by as much as the policy asks."""
    case = values.figures.source.case
    min_move = 0.8 * log(1 + case.policy.signals.distribution.min_shift)
    judged = [day for day in sizes.counts if case.period.judged <= day <= case.period.today]
    odd_days = [day for day in judged if sign * sizes.moves[day] >= min_move / 2 and sign * sizes.surprise([day]) >= 2]
    runs = [_trim_weak_ends(run, sizes.moves) for run in runs_of(odd_days)]
    return [
        run for run in runs if sign * sizes.surprise(run) >= SURE_SIGMAS and abs(sizes.median_move(run)) >= min_move
    ]


def _trim_weak_ends(run: list[int], moves: Series) -> list[int]:
    largest = max(abs(moves[day]) for day in run)
    strong = [day for day in run if abs(moves[day]) >= largest / 8]
    return [day for day in run if strong[0] <= day <= strong[-1]]


def _business_reason(values: Amount, sizes: Sizes, run: list[int], calendar: Calendar, witnesses: Witnesses) -> str:
    """Why the move is no fault, as the end of a sentence. Empty if nothing explains it."""
    factor = exp(sizes.median_move(run))
    # A holiday or a busy day moves all rows, and does not split them into two sizes.
    if not sizes.split_days.issuperset(run) and 1 / MAX_SHARED_FACTOR < factor < MAX_SHARED_FACTOR:
        if sharing := witnesses.sharing(values.figures, run, factor):
            return f"when {format_list(sharing)} moved too"
        if factor < MAX_BUSINESS_FACTOR and (holiday := calendar.holiday(run)):
            return f"around {holiday}"
    if reason := _reason_in_row_counts(values.figures, run, factor, witnesses):
        return reason
    if 0.05 < factor < 20 and calendar.is_monthly(run, lambda figures: _typical_by_day(figures, values.column)):
        return "as in earlier months"
    return ""


def _reason_in_row_counts(figures: Figures, run: list[int], factor: float, witnesses: Witnesses) -> str:
    row_ratio = figures.usual.ratio(run, figures.rows) if figures.usual else 1.0
    if 1 / MAX_BUSINESS_FACTOR < factor < 1 and row_ratio > 1.3 and witnesses.sharing(figures, run, row_ratio):
        return "on a busy day, as in a promotion"
    if 0.05 < factor < 20 and row_ratio > 3:
        return "when it had many more rows, of another mix"
    return ""


def _note_as_business(values: Amount, sizes: Sizes, run: list[int], reason: str) -> None:
    source = values.figures.source
    moved = f"{values.column} in {source.name} was {format_ratio(exp(sizes.median_move(run)))} its usual size"
    source.case.note(f"{moved} on {format_days(run)}, {reason}.", run, is_business=True)


def _typical_by_day(figures: Figures, column: str) -> Series:
    return {day: exp(value) for day, value in figures.of("log", column).items()}


def _changed_size_suspect(values: Amount, sizes: Sizes, days: list[int]) -> Suspect:
    factor = exp(sizes.median_move(days))
    # If only some rows had moved, the day's rows would be spread more widely than usual.
    all_rows_moved = all(values.deviation(day) <= 1.3 * sizes.deviation + 0.1 for day in days)
    limit = _limit_of_other_days(values, days, above=factor > 1)
    if not all_rows_moved and limit is not None:
        return _extreme_rows_suspect(values, days, limit, above=factor > 1)
    half_way = median(values.of("log")[day] - sizes.moves[day] / 2 for day in days)
    tally = values.tally_beyond(half_way, days, above=factor > 1)
    return _scaled_suspect(values, days, factor, tally, all_rows_moved=all_rows_moved)


def _extreme_rows_suspect(values: Amount, days: list[int], limit: float, *, above: bool) -> Suspect:
    name = values.figures.source.sql(values.column)
    what = (
        f"averages {format_amount(values.mean(days))}, "
        f"and usually {format_amount(values.usual_mean(days))}: some rows are far "
    )
    what += "larger than any before" if above else "smaller than any before"
    beyond = f"ABS({name}) {'>' if above else '<'} {exp(limit):.4g}"
    tally = values.tally_beyond(limit, days, above=above)
    return _suspect(values, days, what, beyond, f"{values.usual_mean(days):.6g}", tally)


def _scaled_suspect(values: Amount, days: list[int], factor: float, tally: Tally, *, all_rows_moved: bool) -> Suspect:
    mean = values.mean(days)
    usual_mean = values.usual_mean(days)
    is_far = not 1 / MAX_SHARED_FACTOR < factor < MAX_SHARED_FACTOR
    power = power_of_ten(factor, tolerance=0.1)
    if power:
        factor = 10.0**power
    elif not all_rows_moved and mean * usual_mean > 0:
        factor = mean / usual_mean
    what = f"is {'' if power else 'about '}{format_ratio(factor)} its usual size"
    what += f" (it averages {format_amount(mean)}, and usually {format_amount(usual_mean)})"
    if abs(power) == 2:
        what += ", as when cents and whole units are mixed up"
    if is_far:
        strength = Strength.PLAIN
    elif all_rows_moved and len(days) <= 2 and 1 / MAX_BUSINESS_FACTOR < factor < MAX_BUSINESS_FACTOR:
        # It may have been a busy day.
        strength = Strength.ODD
    else:
        strength = Strength.LIKELY
    repaired = f"{values.figures.source.sql(values.column)} * {1 / factor:.6f}"
    return _suspect(values, days, what, "", repaired, tally, strength=strength, is_exact=bool(power))


def power_of_ten(factor: float, *, tolerance: float) -> int:
    """The power of ten that a factor is close to, which suggests a change of unit. 0 if there is none."""
    power = round(log10(factor))
    return power if abs(log10(factor) - power) < tolerance else 0


def _limit_of_other_days(values: Amount, days: Sequence[int], *, above: bool) -> float | None:
    """The logarithm of the other days' largest or smallest values. None if these days have no row far beyond it."""
    extremes = values.of("top" if above else "bottom")
    others = [extremes[day] for day in values.non_zero if day not in days]
    limit = quantile(others, 0.9 if above else 0.1)
    is_passed = any(extremes[day] > limit + 1 if above else extremes[day] < limit - 1 for day in days)
    return limit if is_passed else None


def _find_outliers(values: Amount, calendar: Calendar) -> Suspect | None:
    """A few rows that are far too large move the day's sum, and hardly its typical row."""
    source = values.figures.source
    tops = {day: values.of("top")[day] for day in values.non_zero}
    if len(tops) < 2 * MIN_DAYS:
        return None
    usual = quantile(tops.values(), 0.5)
    days, largest_sound = _days_with_outliers(tops, usual, since=source.case.period.judged)
    if not days or values.mean(days) < 1.15 * abs(values.usual_mean(days)):
        return None
    if all(calendar.is_monthly(run, lambda longer: longer.of("sum", values.column)) for run in runs_of(days)):
        source.case.note(f"{source.name} has large rows on {format_days(days)}, as in earlier months.", days)
        return None
    what = f"has rows about {format_amount(round(exp(max(tops[day] for day in days) - usual)))} times the usual largest"
    beyond = f"ABS({source.sql(values.column)}) > {exp(largest_sound):.4g}"
    # A sound row of those days may be a little larger than any other.
    tally = values.tally_beyond(largest_sound + log(2), days, above=True)
    return _suspect(values, days, what, beyond, f"{values.usual_mean(days):.6g}", tally, strength=Strength.LIKELY)


def _days_with_outliers(tops: Series, usual: float, *, since: int) -> tuple[list[int], float]:
    """`tops` is the logarithm of each day's largest value. Also returns the largest of them that is no outlier."""
    spread = MAD_TO_SIGMA * median(abs(top - usual) for top in tops.values())
    limit = max(quantile(tops.values(), 0.65) + log(OUTLIER_FACTOR), usual + 5 * spread)
    # A long tail has its rare large rows on other days too, with none of the gap that a wrong row leaves.
    largest_sound = max(top for top in tops.values() if top <= limit)
    days = [day for day, top in tops.items() if top > max(limit, largest_sound + 1) and day >= since]
    return days, largest_sound


def _suspect(
    values: Amount,
    days: Sequence[int],
    what: str,
    bad_rows: str,
    right_value: str,
    tally: Tally,
    *,
    rows: float | None = None,
    strength: Strength = Strength.PLAIN,
    is_exact: bool = False,
) -> Suspect:
    source = values.figures.source
    column = values.column
    name = source.sql(column)
    picked = " AND ".join(filter(None, (source.on_days(days), bad_rows)))
    repaired = f"CASE WHEN {picked} THEN {right_value} ELSE {name} END"
    patch = change_rows(source.case.dialect, source.step, needs=source.day_needs, values={column: repaired})
    if not bad_rows:
        rows = sum(values.filled[day] for day in days)
    return Suspect(
        asset=source.asset,
        kind=Kind.DISTRIBUTION,
        column=column,
        days=days,
        finding=Finding(
            summary=f"For {format_days(days)}, {column} in {source.name} {what}.",
            days=tuple(map(iso_day, days)),
            rows=None if rows is None else round(rows),
            rows_sql=source.select_rows(source.on_days(days), bad_rows),
            advice=f"Ask the owners of {source.name} what changed in {column}, reload those days, "
            "and rebuild what reads it.",
            tallies=(tally,),
        ),
        observed=f"a mean of {format_amount(values.mean(days))}",
        expected=f"about {format_amount(values.usual_mean(days))}",
        reproduce=source.count_by_day(days[0], value=f"AVG({name})", needs=[column]),
        strength=strength,
        undo=Undo(Variant(patch), is_exact=is_exact),
        is_of_an_amount=True,
    )

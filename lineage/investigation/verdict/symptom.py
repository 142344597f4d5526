"""What there is to explain: the complaint, or else the days on which the number is unlike its other days."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from statistics import median

from lineage.core.complaints import Complaint
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import time_form_of
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.result import Symptom
from lineage.investigation.series.days import UNDATED, Series, format_days, iso_day, parse_day, real_days
from lineage.investigation.series.measures import ROW_COUNT, Measure, Reading
from lineage.investigation.series.statistics import SURE_SIGMAS, Usual, find_jumps, fit_usual, merge_jumps
from lineage.investigation.suspects import Strength
from lineage.investigation.verdict.proof import Proof
from lineage.investigation.wording import format_amount, format_percent, format_ratio, sentence

# Without a complaint, a move is a symptom only if it is this recent, and this large a share of the usual size.
RECENT_DAYS = 14
MIN_MOVE_SHARE = 0.3
# The figure in a complaint is rough, so a number within this share of it is as expected.
COMPLAINT_TOLERANCE = 0.01
# A cause must explain at least this share of a complaint.
MIN_EXPLAINED_SHARE = 0.05


@dataclass(frozen=True)
class Move:
    """Some days on which a measure is not what was expected."""

    measure: Measure
    # Buckets: days, or the one bucket of a table without dates.
    days: Sequence[int]
    observed: float
    expected: float | None
    # 1 if it is too low, -1 if too high, 0 if nobody said.
    gap_sign: int
    is_complaint: bool = False
    # What the other days suggest for each day, if the number has a usual size.
    usual: Usual | None = None

    @property
    def gap(self) -> float | None:
        return None if self.expected is None else self.expected - self.observed

    @property
    def is_as_expected(self) -> bool:
        return self.expected is not None and abs(self.expected - self.observed) <= COMPLAINT_TOLERANCE * abs(
            self.expected
        )

    def part_of(self, proof: Proof, stored: Reading) -> float:
        """What the number would gain on these days without the fault."""
        if proof.measure != self.measure:
            return 0.0
        series = stored.series[self.measure]
        without = {day: series.get(day, 0.0) + proof.delta.get(day, 0.0) for day in self.days}
        return self.measure.over(without, self.days) - self.observed

    def is_fitted_by(self, proof: Proof, stored: Reading, *, closely: bool) -> bool:
        """Whether the effect has the symptom's days, direction and rough size."""
        if self._is_unreliable_estimate(proof):
            return not closely and not set(proof.suspect.days).isdisjoint(self.days)
        if self.gap is None and self._goes_both_ways(proof):
            return not closely and self._has_a_day_in_its_direction(proof)
        return self._fits_size(self.part_of(proof, stored), closely=closely)

    def _is_unreliable_estimate(self, proof: Proof) -> bool:
        """The effect of lost rows on an average is partly chance, so other days cannot be used to estimate it."""
        undo = proof.suspect.undo
        is_repeated = undo is not None and bool(undo.repeated_earlier)
        return is_repeated and not self.measure.adds_up and proof.suspect.strength == Strength.PLAIN

    def _goes_both_ways(self, proof: Proof) -> bool:
        """A ratio, or a total whose rows moved between days, can be too high on one day and too low on the next."""
        return proof.measure == self.measure and (not self.measure.adds_up or proof.only_moves_rows)

    def _has_a_day_in_its_direction(self, proof: Proof) -> bool:
        changes = [proof.delta.get(day, 0) for day in self.days]
        return any(change != 0 and change * self.gap_sign >= 0 for change in changes)

    def _fits_size(self, gain: float, *, closely: bool) -> bool:
        if not gain or gain * self.gap_sign < 0 or self.is_as_expected:
            return False
        if self.gap is None:
            return not closely
        share = gain / self.gap
        return 0.5 <= share <= 1.7 if closely else share >= MIN_EXPLAINED_SHARE

    def ratio_to_usual(self, day: int, series: Series) -> float:
        """1 if the day has no usual size."""
        return self.usual.ratio([day], series) if self.usual and day in self.usual.expected else 1.0

    def symptom(self, explained: float | None) -> Symptom:
        """`explained` is how much of the gap the causes account for."""
        dated = real_days(self.days)
        when = f" for {format_days(dated)}" if dated else ""
        summary = f"{self.measure.label}{when} is {format_amount(self.observed)}"
        if self.expected is not None:
            summary += f", {_against(self.observed, self.expected)} the {format_amount(self.expected)} that "
            summary += "was expected" if self.is_complaint else "would be usual"
        unexplained = None
        if self.gap and explained is not None:
            left = self.gap - explained
            unexplained = 0.0 if abs(left) <= self._noise else round(min(max(left / self.gap, 0.0), 1.0), 3)
        return Symptom(
            summary=sentence(summary),
            days=tuple(map(iso_day, dated)),
            observed=rounded(self.observed),
            expected=None if self.expected is None else rounded(self.expected),
            unexplained=unexplained,
        )

    @property
    def _noise(self) -> float:
        """How far from the usual size these days could be by chance."""
        if self.is_complaint or self.usual is None:
            return 0.0
        return 2 * self.usual.spread * abs(self.expected or 0) / sqrt(len(self.days))

    def shortfall(self, days: Sequence[int], series: Series) -> float:
        """How far these of its days are below their usual size."""
        predicted = [day for day in days if day in self.days and self.usual and day in self.usual.expected]
        if self.usual is None or not predicted:
            return 0.0
        restored = {**series, **{day: self.usual.expected[day] for day in predicted}}
        return self.measure.over(restored, self.days) - self.observed


def _against(observed: float, expected: float) -> str:
    if expected > 0 and observed >= 3 * expected:
        return format_ratio(observed / expected)
    if not observed or not expected:
        return "against"
    return f"{format_percent(abs(observed / expected - 1))} {'below' if observed < expected else 'above'}"


def rounded(value: float) -> float:
    return round(value, 2) if abs(value) >= 10 else float(f"{value:.4g}")


def move_of_complaint(case: Case, stored: Reading) -> Move | None:
    complaint = case.complaint
    if complaint is None:
        return None
    measure = case.number.value_measures[0]
    series = stored.series[measure]
    days = _days_of_complaint(case, complaint)
    observed = measure.over(series, days)
    expected = complaint.expected
    if expected is not None and _covers_complaint(case, complaint, days) and _is_plausible(expected, observed, measure):
        gap_sign = 1 if expected > observed else -1
    else:
        expected = None
        gap_sign = {"low": 1, "high": -1, None: 0}[complaint.direction]
    usual = _usual_size(case, series, {case.period.today})
    return Move(measure, days, observed, expected, gap_sign, is_complaint=True, usual=usual)


def _days_of_complaint(case: Case, complaint: Complaint) -> Sequence[int]:
    if not case.number.time_column:
        return [UNDATED]
    last = parse_day(complaint.until) if complaint.until else case.period.today
    first = parse_day(complaint.since) if complaint.since else min(case.period.judged, last)
    return range(first, max(first, last) + 1)


def _covers_complaint(case: Case, complaint: Complaint, days: Sequence[int]) -> bool:
    """A total over some days cannot be compared with a table that has no days, or with only some of those days."""
    if case.number.time_column is None:
        return not complaint.since
    return days[0] >= case.number.start


def _is_plausible(expected: float, observed: float, measure: Measure) -> bool:
    """A figure that is far from an average was probably meant as a total."""
    return measure.adds_up or not observed or 0.2 < expected / observed < 5


def largest_move(case: Case, stored: Reading, unsettled: set[int]) -> Move | None:
    """The move of any measure that lasts the most days. Rows are still arriving for the `unsettled` days."""
    moves = [_recent_move(case, measure, stored.series[measure], unsettled) for measure in case.number.measures]
    moves += [_rise_in_nulls(case, measure, stored, unsettled) for measure in case.number.measures]
    return max(filter(None, moves), key=lambda move: len(move.days), default=None)


def _rise_in_nulls(case: Case, measure: Measure, stored: Reading, unsettled: set[int]) -> Move | None:
    """A null rate can jump even if the number of rows is too small or too unsteady to show anything."""
    if not _has_meaningful_null_rate(case, measure) or ROW_COUNT not in stored.series:
        return None
    rows = {day: count for day, count in stored.series[ROW_COUNT].items() if day not in unsettled}
    nulls = {day: count - stored.series[measure][day] for day, count in rows.items()}
    rises = find_jumps(nulls, rows, least=MIN_MOVE_SHARE, since=case.period.today - RECENT_DAYS)
    jump = merge_jumps([rise for rise in rises if rise.usual < 0.05 and not rise.is_ramp])
    if jump is None:
        return None
    observed = measure.over(stored.series[measure], jump.days)
    return Move(measure, jump.days, observed, observed + jump.extra_rows, gap_sign=1)


def _has_meaningful_null_rate(case: Case, measure: Measure) -> bool:
    """Time columns, such as `shipped_at`, are often filled in later."""
    is_time = measure.column is not None and time_form_of(Use(case.number.step, measure.column))
    return measure.counts_values and not is_time


def _usual_size(case: Case, series: Series, unsettled: set[int]) -> Usual | None:
    """None with too few days, and for a number that is often zero or negative."""
    today = case.period.today
    past_days = [day for day in real_days(series) if day < today]
    if len(past_days) < 14:
        return None
    # The first day may be incomplete.
    days = range(past_days[0] + 1, today + 1)
    settled = [day for day in days if day not in unsettled]
    positive = {day: series[day] for day in settled if series.get(day, 0.0) > 0}
    if not _was_nearly_always_positive(settled, positive, before=today - RECENT_DAYS):
        return None
    return fit_usual(positive, days, are_counts=_look_like_counts(positive))


def _was_nearly_always_positive(days: Sequence[int], positive: Series, *, before: int) -> bool:
    older = [day for day in days if day < before]
    return bool(older) and sum(day in positive for day in older) >= 0.95 * len(older)


def _look_like_counts(series: Series) -> bool:
    return all(value == round(value) for value in series.values()) and median(series.values()) < 1000


def _recent_move(case: Case, measure: Measure, series: Series, unsettled: set[int]) -> Move | None:
    if measure.is_test or measure.is_running:
        return None
    usual = _usual_size(case, series, unsettled)
    if usual is None:
        return None
    today = case.period.today
    recent = [day for day in range(today - RECENT_DAYS, today) if day in usual.expected and day not in unsettled]
    low_days = _odd_days(recent, series, usual, sign=-1)
    high_days = _odd_days(recent, series, usual, sign=1)
    return move_on_days(case, measure, series, max(low_days, high_days, key=len), usual)


def _odd_days(days: Sequence[int], series: Series, usual: Usual, *, sign: int) -> list[int]:
    """The days that are far above their usual size, or far below it if `sign` is -1."""
    min_log_ratio = -log(1 - MIN_MOVE_SHARE) * 0.8
    odd = []
    for day in days:
        log_ratio = log(max(usual.ratio([day], series), 0.001))
        if sign * log_ratio >= min_log_ratio and sign * usual.surprise([day], series) >= SURE_SIGMAS:
            odd.append(day)
    return odd


def move_on_days(
    case: Case, measure: Measure, series: Series, days: Sequence[int], usual: Usual | None = None
) -> Move | None:
    """Compares these days with their usual size. None if there are no days, or they have no usual size."""
    usual = usual or _usual_size(case, series, {*days, case.period.today})
    if usual is None or not days or not all(day in usual.expected for day in days):
        return None
    observed = measure.over(series, days)
    expected = measure.over(usual.expected, days)
    return Move(measure, days, observed, expected, 1 if expected > observed else -1, usual=usual)

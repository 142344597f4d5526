"""Measures a suspect's effect: undoes it in SQL, computes the number again, and compares that with the baseline.

The baseline is the number as today's SQL computes it from the sources, with nothing undone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.series.days import (
    FUTURE,
    OLD,
    UNDATED,
    Series,
    are_month_starts,
    are_weekly,
    month_start,
    real_days,
)
from lineage.investigation.series.measures import Measure, Reading
from lineage.investigation.suspects import Strength, Suspect, Undo

ROUNDING = 1e-6


@dataclass(frozen=True)
class Proof:
    suspect: Suspect
    measure: Measure
    # What the number would gain without the fault, by day: after a full rebuild, and as it is stored now.
    potential: Series
    delta: Series

    @property
    def days(self) -> list[int]:
        """The days that it changes. If there are none, the buckets, such as OLD."""
        return real_days(self.delta) or sorted(self.delta)

    @property
    def only_moves_rows(self) -> bool:
        """Whether what some days lose, other days gain."""
        changes = [self.potential[day] for day in real_days(self.potential)]
        return self.measure.adds_up and abs(sum(changes)) < 0.3 * sum(map(abs, changes))


class Prover:
    def __init__(self, case: Case, stored: Reading, baseline: Reading) -> None:
        self.case = case
        self.stored = stored
        self.baseline = baseline
        self._readings: dict[str, Reading | None] = {}

    def reading(self, asset: str, variant: Variant) -> Reading | None:
        sql = self.case.number.query(variant)
        if sql not in self._readings:
            answer = self.case.asker.ask(asset, "effect of a suspect", sql)
            self._readings[sql] = self.case.number.read(answer) if answer else None
        return self._readings[sql]

    def proofs(self, suspect: Suspect, undo: Undo) -> list[Proof] | None:
        """One for each measure that the suspect moves enough to matter. None if the query failed."""
        reading = self.reading(suspect.asset, undo.variant)
        if reading is None:
            return None
        proofs = []
        for measure in self.case.number.measures:
            gain = self._gain_without_fault(reading, measure, suspect, undo)
            potential = self._if_material(gain, measure, suspect)
            if not potential:
                continue
            reached = potential
            # A reversed undo was measured on the stored table, so all of its effect is in the stored number.
            if not undo.is_reversed:
                reached = self._if_material(self._part_in_stored_number(potential, measure, undo), measure, suspect)
            proofs.append(Proof(suspect, measure, potential, reached))
        return proofs

    def is_unmoved_by(self, suspect: Suspect) -> bool:
        """Whether undoing it changes nothing at all, as opposed to too little to matter."""
        reading = self.reading(suspect.asset, suspect.undo.variant) if suspect.undo else None
        return reading is not None and self.agree(reading, self.baseline)

    def agree(self, first: Reading, second: Reading) -> bool:
        measures = self.case.number.measures
        return not any(difference(first.series[measure], second.series[measure]) for measure in measures)

    def residual(self, measure: Measure) -> Series:
        """How far the stored number is from what its SQL gives today."""
        return difference(self.stored.series[measure], self.baseline.series[measure])

    def material_residual(self, measure: Measure) -> Series:
        return self._if_material(self.residual(measure), measure)

    def possible_unit_factors(self) -> list[float]:
        """The powers of ten by which an amount may have changed, if the stored days are far from today's SQL."""
        measure = self.case.number.value_measures[0]
        stored = self.stored.series[measure]
        baseline = self.baseline.series[measure]
        ratios = [stored[day] / baseline[day] for day in real_days(stored) if baseline.get(day)]
        ratio = median(ratios or [1.0])
        if ratio <= 0 or 0.5 < ratio < 2:
            return []
        sign = 1 if ratio > 1 else -1
        return [10.0 ** (sign * power) for power in (2, 3, 1)]

    def _gain_without_fault(self, reading: Reading, measure: Measure, suspect: Suspect, undo: Undo) -> Series:
        change = difference(reading.series[measure], self.baseline.series[measure])
        is_repeated = undo.repeated_earlier is not None
        if not undo.is_reversed and not is_repeated:
            return change
        # This variant adds the fault instead of removing it.
        gain = {day: -value for day, value in change.items()}
        return self._move_to_bad_days(gain, suspect.days, undo, measure) if is_repeated else gain

    def _if_material(self, delta: Series, measure: Measure, suspect: Suspect | None = None) -> Series:
        """Empty unless some day changes enough to matter. Otherwise the delta, without its negligible days."""
        if measure.is_test:
            return {day: value for day, value in delta.items() if abs(value) >= 0.5}
        shares = self._as_shares(delta, measure)
        threshold = self._min_effect(suspect)
        if max(shares.values(), default=0.0) < threshold:
            return {}
        return {day: delta[day] for day, share in shares.items() if share >= threshold / 4}

    def _as_shares(self, delta: Series, measure: Measure) -> Series:
        """Each day's change as a share of its value. A day that has barely begun is compared with a usual day."""
        series = self.baseline.series[measure]
        days = real_days(series)
        usual = median([abs(series[day]) for day in days] or [0.0])
        shares = {}
        for day, change in delta.items():
            # The future is ignored, except in a table of yearly totals, which may be dated by the year's last day.
            if day == FUTURE and len(days) >= 2:
                continue
            before = abs(series.get(day, 0.0))
            after = abs(series.get(day, 0.0) + change)
            floor = 0.3 * usual if day >= 0 else 0.0
            shares[day] = abs(change) / max(min(before, after), after / 100, floor, ROUNDING)
        return shares

    def _min_effect(self, suspect: Suspect | None) -> float:
        """The share by which a day must change to matter."""
        threshold = self.case.policy.signals.investigation.min_effect
        if suspect is None:
            return threshold
        is_plain = suspect.strength == Strength.PLAIN
        if self.case.number.time_column is None:
            # A few bad days are a small part of an all-time total.
            threshold /= 100 if suspect.days and is_plain else 4
        else:
            threshold = max(threshold, suspect.least_effect)
        if suspect.kind == Kind.FRESHNESS:
            # The effect of a stopped load grows with each day.
            threshold /= 3
        if suspect.days and self._is_monthly:
            threshold /= 10 if is_plain else 2
        return threshold

    @property
    def _is_monthly(self) -> bool:
        return are_month_starts(real_days(self.baseline.buckets))

    def _spans_days(self, measure: Measure) -> bool:
        """Whether one value covers several days: a running, all-time, monthly or weekly total."""
        if measure.is_running or self.case.number.time_column is None:
            return True
        return self._is_monthly or are_weekly(real_days(self.baseline.buckets))

    def _part_in_stored_number(self, potential: Series, measure: Measure, undo: Undo) -> Series:
        """Leaves out the days that were stored before the fault, as an incremental model's old days may be."""
        residual = self.residual(measure)
        # 0 if the stored day has all of the fault, and 1 if it has none.
        spared = {day: residual.get(day, 0.0) / value for day, value in potential.items()}
        # An estimate is a little off, by about as much on the newest day as on those that were fully spared.
        fully_spared = 1.0 if undo.is_exact else _median_before_newest(spared)
        spans_days = self._spans_days(measure)
        may_be_partly_spared = undo.is_exact or spans_days
        tolerance = 0.02 if undo.is_exact and spans_days else 0.1
        reached = {}
        for day, value in potential.items():
            if not 0.5 < spared[day] < 2:
                reached[day] = value
            elif may_be_partly_spared and spared[day] < (1 - tolerance) * fully_spared:
                # It adds up rows from before the fault and after it.
                reached[day] = value * (fully_spared - spared[day])
        return reached

    def _move_to_bad_days(self, gain: Series, bad_days: Sequence[int], undo: Undo, measure: Measure) -> Series:
        """Moves an estimate from the good days on which the fault was repeated to the fault's own days."""
        if shift := undo.repeated_earlier:
            if self._is_monthly:
                return {month_start(bad_days[-1]): sum(gain.values())}
            if _is_spread_before(gain, bad_days[0] - shift - 2):
                # The number's days are not the source's, or it has none.
                return gain
            gain = self._shift_forward(gain, bad_days, shift)
        weights = undo.weights if measure.adds_up else {}
        return {day: value * weights.get(day, 1.0) for day, value in gain.items()}

    def _shift_forward(self, gain: Series, bad_days: Sequence[int], shift: int) -> Series:
        period = self.case.period
        shifted = {day + shift: value for day, value in gain.items() if 0 <= day <= period.today - shift}
        shifted |= _fill_unrepeated_days(shifted, bad_days, shift, period.start)
        if period.today not in bad_days:
            shifted.pop(period.today, None)
        return {day: value for day, value in shifted.items() if value}


def _median_before_newest(series: Series) -> float:
    return median([series[day] for day in sorted(series)[:-1]] or [1.0])


def _is_spread_before(series: Series, first_day: int) -> bool:
    earlier = sum(abs(value) for day, value in series.items() if day < first_day)
    return earlier > 0.3 * sum(abs(value) for value in series.values())


def _fill_unrepeated_days(shifted: Series, bad_days: Sequence[int], shift: int, first_day: int) -> Series:
    """A fault that lasts for weeks has too few good days to be repeated on. The rest are assumed to be typical."""
    typical = median([shifted[day] for day in bad_days if day in shifted] or [0.0])
    return {day: typical for day in bad_days if day - shift in bad_days or day - shift < first_day}


def difference(first: Series, second: Series) -> Series:
    """`first` minus `second`, without the days that differ only by rounding."""
    changes = {}
    for day in sorted({*first, *second}):
        change = first.get(day, 0.0) - second.get(day, 0.0)
        if abs(change) > ROUNDING * max(abs(first.get(day, 0.0)), abs(second.get(day, 0.0)), 1e-3):
            changes[day] = change
    return changes


def size_of(series: Series) -> float:
    """The sum of its absolute values on real days. If it has none, on the buckets OLD and UNDATED."""
    days = real_days(series) or [day for day in series if day in (OLD, UNDATED)]
    return sum(abs(series[day]) for day in days)


def accounts_for(part: Series, whole: Series) -> bool:
    """Whether taking `part` away leaves little of `whole`, on the days that `whole` has."""
    left = {day: value - part.get(day, 0.0) for day, value in whole.items()}
    return size_of(left) < 0.55 * size_of(whole)


def is_part_of(part: Series, whole: Series) -> bool:
    """Whether, day by day, most of it goes the same way as `whole`, and no further."""
    inside = {day: value for day, value in part.items() if whole.get(day) and 0 < value / whole[day] < 1.5}
    return size_of(inside) > 0.7 * size_of(part)

"""A tally's result by day, and an estimate of how many rows its bad days should have."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from lineage.investigation.result import Tally
from lineage.investigation.series.days import Series, real_days
from lineage.investigation.series.period import MAX_DAYS_AHEAD
from lineage.investigation.series.statistics import Usual, fit_usual

FULLY_LOADED_SHARE = 0.97
# Another source that is this many standard deviations from its usual count had a quiet day, and not by chance.
QUIET_SIGMAS = -3.0


@dataclass(frozen=True)
class Counts:
    """The result of running a tally again."""

    tally: Tally
    # The rows that the tally counts: now, and at the time of the diagnosis.
    hits: Series
    before: Series
    # The rows that `hits` are a part of, or other rows that show how busy each day was.
    totals: Series
    diagnosis_day: int
    # Counted in whole days from the diagnosis, so that the tally's loaded shares are for the same hour of the day.
    today: int
    holidays: Container[int]

    def loaded_share(self, day: int, shares_by_age: Sequence[float]) -> float:
        """How much of the day's rows should have been loaded by now."""
        age = self.today - day
        if not shares_by_age or age >= len(shares_by_age):
            return 1.0
        return shares_by_age[age] if age >= 0 else 0.0

    def is_loaded(self, day: int) -> bool:
        return self.loaded_share(day, self.tally.loaded) >= FULLY_LOADED_SHARE

    @property
    def suspect_days(self) -> range:
        """The bad days, and one day on either side. Unless a good day followed them, also every day since."""
        last_bad_day = max(self.before)
        days_still_loading = sum(share < FULLY_LOADED_SHARE for share in self.tally.loaded[1:])
        may_be_ongoing = last_bad_day >= self.diagnosis_day - 2 - days_still_loading
        end = self.today + MAX_DAYS_AHEAD + 1 if may_be_ongoing else last_bad_day + 2
        return range(min(self.before) - 1, end)


@dataclass(frozen=True)
class Expectation:
    # On the suspect days, once they are loaded.
    rows: Series
    # How far the good days are from the same estimate.
    variance_per_row: float
    # The part of the error that all days share.
    shared_error: float


def expected_rows(counts: Counts) -> Expectation | None:
    """Uses the estimate that fits the good days best. None if there are too few of those."""
    first_day = min(real_days(counts.totals), default=counts.today) + 1
    suspect_days = [day for day in counts.suspect_days if day <= counts.today]
    good_days = {}
    for day in range(first_day, counts.diagnosis_day):
        if counts.is_loaded(day) and day not in suspect_days and day not in counts.holidays:
            good_days[day] = counts.hits.get(day, 0.0)
    candidates = []
    for estimate, shared_error in _estimates(counts, good_days, suspect_days):
        rows = {day: estimate[day] for day in suspect_days}
        candidates.append(Expectation(rows, _variance_per_row(good_days, estimate), shared_error))
    # On a tie the later estimate wins, because it makes fewer assumptions.
    return min(reversed(candidates), key=lambda fit: fit.variance_per_row * (1 + fit.shared_error), default=None)


def _variance_per_row(good_days: Series, estimate: Series) -> float:
    errors = sorted((rows - estimate[day]) ** 2 / max(estimate[day], 1) for day, rows in good_days.items())
    # The worst tenth may be promotions, and is left out. That shrinks the mean of squares to 0.62 of its true size.
    variance = fmean(errors[: len(errors) - len(errors) // 10]) / 0.62
    return max(variance, 1.0)


def _estimates(counts: Counts, good_days: Series, suspect_days: Sequence[int]) -> Iterator[tuple[Series, float]]:
    """Up to three estimates of each day's rows, each with the part of its error that all days share."""
    own = fit_usual(good_days, suspect_days, are_counts=True)
    others = fit_usual({day: counts.totals.get(day, 0.0) for day in good_days}, suspect_days, are_counts=True)
    if own is None or others is None:
        return
    days = [*good_days, *suspect_days]
    demand = _demand(counts, others, days)

    # From the table's own history. Sources that are unrelated on most days are still quiet together on a holiday.
    from_history = dict(own.expected)
    for day in suspect_days:
        if demand[day] < 1 and others.surprise([day], counts.totals) < QUIET_SIGMAS:
            from_history[day] *= demand[day]
    yield from_history, 0.15

    other_rows = sum(counts.totals.get(day, 0) for day in good_days)
    if other_rows:
        yield _follow_demand(good_days, suspect_days, demand), 0.15
        # As a fixed share of the other rows.
        ratio = sum(good_days.values()) / other_rows
        yield {day: ratio * others.expected[day] * demand[day] for day in days}, 0.05


def _follow_demand(good_days: Series, suspect_days: Sequence[int], demand: Series) -> Series:
    """The table's own history, scaled by how busy each day was."""
    adjusted = fit_usual({day: rows / demand[day] for day, rows in good_days.items()}, suspect_days, are_counts=True)
    assert adjusted is not None
    return {day: adjusted.expected[day] * demand[day] for day in demand}


def _demand(counts: Counts, usual: Usual, days: Sequence[int]) -> Series:
    """How busy each day was according to the other rows, where 1 is a usual day."""
    demand = dict.fromkeys(days, 1.0)
    for day in days:
        loaded = counts.loaded_share(day, counts.tally.witness_loaded or counts.tally.loaded)
        ratio = usual.ratio([day], counts.totals) / max(loaded, 0.01)
        # If nearly all of the other rows are gone, they have a fault of their own.
        if loaded >= 0.5 and ratio > 0.2 and usual.expected[day] > 0:
            demand[day] = ratio
    return demand

"""Checks that a repair is complete, by running the tallies that showed the fault again.

The burden of proof is the reverse of a diagnosis's. A diagnosis blames a fault when chance cannot explain it. Here a
fault counts as gone only when chance explains what is left, and that is also far less than half of the fault.
"""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from statistics import fmean, median

from lineage.core.times import DAY, LATEST
from lineage.investigation.asker import Ask, Rows, to_float
from lineage.investigation.repairs.expected_rows import Counts, Expectation, expected_rows
from lineage.investigation.result import Tally
from lineage.investigation.series.days import FUTURE, OLD, Series, format_days, parse_day, real_days
from lineage.investigation.series.period import MAX_DAYS_AHEAD, bucket_of
from lineage.investigation.wording import format_amount, format_rows

# How many standard deviations chance may leave: on all the bad days together, on one day, and on a day whose count
# has not changed since the diagnosis.
MAX_SIGMAS_IN_TOTAL = 2.6
MAX_SIGMAS_PER_DAY = 3.5
MAX_SIGMAS_PER_UNCHANGED_DAY = 2.0
# What is left must be this many standard deviations below half of the fault.
MIN_SIGMAS_BELOW_HALF = 2.5
EVERY_DAY = range(LATEST // DAY)
# Bad rows on other days may have another cause. This share of the fault's rows is tolerated there.
STRAY_SHARE = 0.01
# A day that should have this many rows is empty by chance about once in fifty times.
MIN_EXPECTED_ROWS = 4
# This share of a day's rows may be deleted for other reasons, such as a customer's request.
DELETED_SHARE = 0.02


@dataclass(frozen=True)
class Recount:
    tally: Tally
    # A sentence. Unless `is_gone`, it says what is left.
    summary: str
    is_gone: bool
    # The days that it proves complete, because it would have counted any row that is still missing.
    whole_days: Container[int] = ()
    is_counted: bool = True


@dataclass
class Leftover:
    """How much of a fault is left on each day."""

    # The distance from the expected count, in the fault's direction: now, and at the time of the diagnosis.
    left: Series = field(default_factory=dict)
    fault: Series = field(default_factory=dict)
    # The variance that chance gives the count.
    variance: Series = field(default_factory=dict)
    # Only for missing rows: how many there should be.
    expected: Series = field(default_factory=dict)
    # The part of a day's variance that is the estimate's own error, which does not shrink as days are added.
    shared_error: float = 0.1

    def unrepaired_days(self, unchanged: Collection[int], whole_days: Container[int] = ()) -> list[int]:
        """`unchanged` days have the same count as at the diagnosis. Another tally proved the `whole_days` complete."""
        outliers = []
        unproven = []
        for day in self.left:
            if day in whole_days:
                is_outlier = self._is_mostly_left(day)
            else:
                is_outlier = self._stands_out(day, day in unchanged)
                unproven.append(day)
            if is_outlier:
                outliers.append(day)
        bad_days = [day for day in unproven if day in self.fault]
        proven_count = len(self.left) - len(unproven)
        # A reload that is proven complete on most days is not doubted because a few others are a little quiet.
        if outliers or len(bad_days) < max(proven_count / 2, 1):
            return sorted(outliers)
        return bad_days if self._is_too_much_in_total(bad_days) else []

    def _is_mostly_left(self, day: int) -> bool:
        """A gross shortfall overrules a proof, since the rows that showed the loss may have been deleted too."""
        return self.left[day] > self.fault.get(day, inf) / 2 > self._deviation([day])

    def _stands_out(self, day: int, is_unchanged: bool) -> bool:
        usual_fault = median(self.fault.values() or [0.0])
        sigmas = MAX_SIGMAS_PER_DAY
        if is_unchanged:
            # A day at the edge of the fault may have been blamed by chance, but not one that looks like the rest.
            sigmas = 1.0 if self.left[day] >= usual_fault / 2 else MAX_SIGMAS_PER_UNCHANGED_DAY
        return self.left[day] > max(sigmas * self._deviation([day]), self.fault.get(day, usual_fault) / 10)

    def _is_too_much_in_total(self, days: Sequence[int]) -> bool:
        fault = sum(self.fault[day] for day in days)
        deviation = self._deviation(days)
        expected = sum(self.expected.get(day, 0) for day in days)
        # A half-repaired table has fewer rows, so its count varies less.
        deviation_at_half = deviation * sqrt(1 - min(fault / expected, 1) / 2) if expected else deviation
        clearly_below_half = max(fault / 2 - MIN_SIGMAS_BELOW_HALF * deviation_at_half, fault / 10)
        allowed = min(MAX_SIGMAS_IN_TOTAL * deviation, clearly_below_half)
        return sum(self.left[day] for day in days) > max(allowed, STRAY_SHARE * fault)

    def _deviation(self, days: Sequence[int]) -> float:
        """The standard deviation of these days' total."""
        return sqrt(sum(self.variance[day] for day in days) * (1 + self.shared_error * (len(days) - 1)))


def recount(
    tallies: Sequence[Tally], ask: Ask, *, diagnosed_at: int, at: int, holidays: Container[int]
) -> list[Recount]:
    recounts: list[Recount] = []
    # Tallies that count lost rows exactly go first, so that the others need not estimate the same days.
    for index, tally in enumerate(sorted(tallies, key=lambda tally: not tally.counts_losses)):
        answer = ask(f"tally {index}", tally.sql)
        if answer.failure:
            summary = f"Its {tally.what} could not be counted: {answer.failure}"
            recounts.append(Recount(tally, summary, is_gone=False, is_counted=False))
        elif tally.shows == "one figure":
            recounts.append(_check_figure(tally, to_float(answer.rows[0][0])))
        else:
            counts = _read_counts(tally, answer.rows, diagnosed_at, at, holidays)
            recounts.append(_check_days(counts, recounts))
    return recounts


def _read_counts(tally: Tally, rows: Rows, diagnosed_at: int, at: int, holidays: Container[int]) -> Counts:
    return Counts(
        tally,
        hits={bucket_of(day): to_float(hits) for day, hits, _ in rows},
        totals={bucket_of(day): to_float(total) for day, _, total in rows},
        before={bucket_of(day or None): hits for day, hits in tally.before.items()},
        diagnosis_day=diagnosed_at // DAY,
        today=diagnosed_at // DAY + (at - diagnosed_at) // DAY,
        holidays=holidays,
    )


def _check_days(counts: Counts, earlier: Sequence[Recount]) -> Recount:
    if counts.tally.shows == "future rows":
        return _check_future_rows(counts)
    if counts.tally.shows == "kept rows":
        return _check_kept_rows(counts)
    if counts.tally.shows == "bad rows":
        return _check_bad_rows(counts)
    whole_days = [day for day in counts.suspect_days if any(day in other.whole_days for other in earlier)]
    return _check_row_counts(counts, whole_days)


def _check_figure(tally: Tally, figure: float) -> Recount:
    fault = tally.before.get("", tally.usual) - tally.usual
    is_gone = (figure - tally.usual) / (fault or 1) <= tally.leeway
    expected = f"about {format_amount(tally.usual)}" if tally.usual else "none"
    summary = f"Its {tally.what}: {format_amount(figure)} now, and {expected} expected."
    return Recount(tally, summary, is_gone, EVERY_DAY if is_gone and tally.counts_losses else ())


def _check_future_rows(counts: Counts) -> Recount:
    last_plausible_day = counts.today + MAX_DAYS_AHEAD + 1
    rows = sum(hits for day, hits in counts.hits.items() if day == FUTURE or day > last_plausible_day)
    return _check_figure(counts.tally, rows)


def _check_kept_rows(counts: Counts) -> Recount:
    """A repair may delete too much: the bad rows instead of correcting them, both copies, or the older history."""
    bad_days = set(map(parse_day, counts.tally.bad_days))
    expired = _days_past_retention(counts)
    lost = {}
    for day, rows in counts.before.items():
        if day in expired and OLD not in counts.before:
            continue
        missing = rows - counts.hits.get(day, 0)
        if missing > _allowed_loss(counts, day, bad_days, len(expired)):
            lost[day] = missing
    if not lost:
        return Recount(counts.tally, "It still has the rows that it had.", is_gone=True)
    when = f" for {format_days(lost)}" if min(lost) >= 0 else ""
    summary = f"It has lost {format_rows(sum(lost.values()))}{when} since the diagnosis. Deleting rows is no repair."
    return Recount(counts.tally, summary, is_gone=False)


def _days_past_retention(counts: Counts) -> range:
    """The oldest days, which a table that keeps a fixed number of days may have dropped since the diagnosis."""
    days_passed = counts.today - counts.diagnosis_day
    if days_passed <= 0:
        return range(0)
    oldest = min(real_days(counts.before), default=0)
    return range(oldest, oldest + 1 + days_passed)


def _allowed_loss(counts: Counts, day: int, bad_days: Collection[int], expired_days: int) -> float:
    if day in bad_days:
        return 0
    allowed = DELETED_SHARE * counts.before[day]
    if day == OLD:
        allowed += expired_days * median(counts.before.values())
    elif day >= 0:
        allowed += 1
        if not bad_days:
            # Repaired rows may have moved to a neighbouring day.
            allowed += sum(max(counts.hits.get(near, 0) - counts.before.get(near, 0), 0) for near in (day - 1, day + 1))
    return allowed


def _check_bad_rows(counts: Counts) -> Recount:
    first_suspect_day = counts.suspect_days.start
    loaded_days = [day for day in real_days(counts.totals) if counts.is_loaded(day)]
    good_days = [day for day in loaded_days if day < first_suspect_day and counts.totals[day] > 0]
    # The fault may have been too small to notice on its first days.
    faint_days = _last_run_with_hits(counts.hits, good_days)
    if any(counts.hits[day] for day in good_days if day not in faint_days):
        return _check_against_usual_share(counts, loaded_days, good_days)
    return _check_against_zero(counts, loaded_days, faint_days)


def _last_run_with_hits(hits: Series, days: Sequence[int]) -> list[int]:
    """The newest days that all have hits. Empty if those are over a third of the days, since hits are then usual."""
    run: list[int] = []
    for day in reversed(days):
        if not hits[day]:
            break
        run.append(day)
    return run if len(run) <= len(days) / 3 else []


def _check_against_zero(counts: Counts, loaded_days: Sequence[int], faint_days: Collection[int]) -> Recount:
    """For bad rows that the table never had before the fault."""
    suspect_days = counts.suspect_days
    days = [day for day in loaded_days if day in faint_days or day >= suspect_days.start]
    unrepaired = [day for day in days if counts.hits[day] > 0]
    are_few = sum(counts.hits[day] for day in unrepaired) <= STRAY_SHARE * sum(counts.before.values())
    if are_few and set(unrepaired).isdisjoint(suspect_days):
        unrepaired = []
    unrepaired += _bad_days_still_loading(counts)
    return _summarize(counts, unrepaired, expected=0.0, whole_days=days if counts.tally.counts_losses else [])


def _check_against_usual_share(counts: Counts, loaded_days: Sequence[int], good_days: Sequence[int]) -> Recount:
    """For bad rows that the table has always had a few of."""
    share = sum(counts.hits[day] for day in good_days) / sum(counts.totals[day] for day in good_days)
    errors = [(counts.hits[day] - share * counts.totals[day]) ** 2 / counts.totals[day] for day in good_days]
    variance_per_row = max(share * (1 - share), 0.001, fmean(errors))
    days = [day for day in loaded_days if day in counts.suspect_days]
    leftover = _leftover_above_share(counts, days, share, variance_per_row)
    unrepaired = leftover.unrepaired_days(_unchanged_days(counts))
    expected = share * sum(counts.totals[day] for day in unrepaired or days)
    return _summarize(counts, unrepaired + _bad_days_still_loading(counts), expected, whole_days=[])


def _leftover_above_share(counts: Counts, days: Sequence[int], share: float, variance_per_row: float) -> Leftover:
    leftover = Leftover()
    for day in days:
        expected = share * counts.totals[day]
        leftover.left[day] = counts.hits[day] - expected
        # The constant allows for a few rows of a rare kind, which are far likelier than the normal curve says.
        leftover.variance[day] = variance_per_row * max(counts.totals[day], 0) + 0.3
        if day in counts.before:
            leftover.fault[day] = max(counts.before[day] - expected, 0.0)
    return leftover


def _bad_days_still_loading(counts: Counts) -> list[int]:
    """Days that are not fully loaded, and already have so many bad rows that the fault must still be there."""
    share = counts.tally.telling_share
    if not share:
        return []
    loading = [day for day in real_days(counts.totals) if not counts.is_loaded(day) and day in counts.suspect_days]
    return [day for day in loading if counts.hits[day] > max(share * counts.totals[day], 2)]


def _check_row_counts(counts: Counts, whole_days: Collection[int]) -> Recount:
    """For days that had too few rows, or too many."""
    tally = counts.tally
    expectation = expected_rows(counts)
    if expectation is None:
        summary = f"It has too few sound days to tell how many {tally.what} are usual."
        return Recount(tally, summary, is_gone=False, is_counted=False)
    expected = {day: rows * counts.loaded_share(day, tally.loaded) for day, rows in expectation.rows.items()}
    leftover = _leftover_in_row_counts(counts, expected, expectation)
    unrepaired = leftover.unrepaired_days(_unchanged_days(counts), whole_days)
    if not unrepaired and tally.shows == "too few":
        if tally.is_of_a_segment:
            expected = _expected_rows_of_segment(counts)
        unrepaired = _empty_days(counts, expected)
    expected_total = sum(expected.get(day, 0) for day in unrepaired or counts.before)
    return _summarize(counts, unrepaired, expected_total, whole_days=())


def _leftover_in_row_counts(counts: Counts, expected: Series, expectation: Expectation) -> Leftover:
    sign = -1 if counts.tally.shows == "too few" else 1
    leftover = Leftover(expected=expected if sign < 0 else {}, shared_error=expectation.shared_error)
    for day, rows in expected.items():
        loaded = counts.loaded_share(day, counts.tally.loaded)
        if loaded < 0.2 or (day in counts.holidays and day not in counts.before):
            continue
        leftover.left[day] = sign * (counts.hits.get(day, 0) - rows)
        leftover.variance[day] = expectation.variance_per_row * rows + (0.3 * rows * (1 - loaded)) ** 2
        if day in counts.before:
            leftover.fault[day] = max(sign * (counts.before[day] - rows), 0.0)
    return leftover


def _expected_rows_of_segment(counts: Counts) -> Series:
    """A segment is loaded with the table's other rows, so those give its expected count even on the newest day."""
    good_days = [day for day in real_days(counts.totals) if day < counts.suspect_days.start]
    expected = {}
    for day in counts.suspect_days:
        # A segment may have no rows on some weekdays.
        same_weekday = [other for other in good_days if (other - day) % 7 == 0]
        segment_rows = sum(counts.hits[other] for other in same_weekday)
        other_rows = sum(counts.totals[other] for other in same_weekday)
        expected[day] = counts.totals.get(day, 0) * segment_rows / max(other_rows, 1)
    return expected


def _empty_days(counts: Counts, expected: Series) -> list[int]:
    """The days since the fault began that should have rows, and have none."""
    days = [day for day in expected if day >= min(counts.before) and day not in counts.holidays]
    return [day for day in days if expected[day] >= MIN_EXPECTED_ROWS and not counts.hits.get(day)]


def _unchanged_days(counts: Counts) -> list[int]:
    return [day for day, hits in counts.before.items() if counts.hits.get(day, 0) == hits]


def _summarize(counts: Counts, unrepaired: Sequence[int], expected: float, whole_days: Container[int]) -> Recount:
    days = unrepaired or sorted(counts.before)
    rows_now = sum(counts.hits.get(day, 0) for day in days)
    summary = f"Its {counts.tally.what} for {format_days(days)}: {rows_now:,.0f} now, and "
    summary += f"about {expected:,.0f} expected." if expected else "none expected."
    return Recount(counts.tally, summary, is_gone=not unrepaired, whole_days=() if unrepaired else whole_days)

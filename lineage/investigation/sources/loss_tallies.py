"""The tallies that a repair of lost or extra rows is later checked by. A day's total alone is too noisy for that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.origins import time_columns
from lineage.investigation.relationships.matches import Matches
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Tally
from lineage.investigation.series.days import FUTURE, UNDATED, real_days
from lineage.investigation.series.statistics import quantile
from lineage.investigation.sources.figures import MAX_DELAY_DAYS, Figures
from lineage.investigation.sources.loss_proof import looks_up
from lineage.investigation.sources.source import Source
from lineage.investigation.sources.witnesses import Witnesses
from lineage.investigation.suspects import Suspect
from lineage.sql.names import UPDATE_RANK, time_rank

# Rows elsewhere are the lost ones, or refer to them, if they are at least this share of as many.
MIN_MATCHING_SHARE = 0.5
# Rows without a day are put on days roughly, so this share of them may be taken for the fault's wrongly.
MISPLACED_SHARE = 0.05
MAX_USUAL_UNMATCHED_SHARE = 0.1


def with_tallies(suspect: Suspect, figures: Figures, witnesses: Witnesses, matches: Sequence[Matches]) -> Suspect:
    """For a suspect of too few or too many rows on some days."""
    days = suspect.days
    are_too_few = suspect.kind != Kind.VOLUME
    counted = list(suspect.finding.tallies)
    if not counted:
        counted.append(tallies.all_rows(figures, days, witnesses.closest(figures, days), are_too_few=are_too_few))
    if are_too_few:
        missed = suspect.finding.rows or 0
        counted += _misdated_rows(figures, days, missed)
        if suspect.kind == Kind.FRESHNESS:
            counted += _late_rows(figures, days[0])
            counted += _missed_updates(figures.source, days[0])
        counted += _orphaned_rows(figures, days, missed, matches)
        if figures.has_ordered_ids and figures.usual:
            counted.append(tallies.skipped_ids(figures, days))
    return replace(suspect, finding=msgspec.structs.replace(suspect.finding, tallies=tuple(counted)))


def _misdated_rows(figures: Figures, days: Sequence[int], missed: float) -> Iterator[Tally]:
    source = figures.source
    assert source.clock is not None
    if 0 < MIN_MATCHING_SHARE * missed <= figures.rows.get(FUTURE, 0) <= missed / MIN_MATCHING_SHARE:
        yield tallies.rows_in_the_future(figures)
    undated = figures.rows.get(UNDATED, 0)
    strays = figures.strays_on(range(days[0] - 1, days[-1] + 3))
    are_the_lost_rows = 0 < MIN_MATCHING_SHARE * missed <= strays and (
        figures.are_strays_placed or strays <= missed / MIN_MATCHING_SHARE
    )
    if undated and are_the_lost_rows and not source.is_dated_later:
        usual = max(undated - strays, 0)
        count = f"COUNT(*) - COUNT({source.clock.value})"
        leeway = MISPLACED_SHARE if usual else 0.0
        tally = tallies.in_whole_table(
            source, "rows without a day", count, (), seen=undated, usual=usual, leeway=leeway
        )
        yield msgspec.structs.replace(tally, counts_losses=True)


def _orphaned_rows(
    figures: Figures, days: Sequence[int], missed: float, all_matches: Sequence[Matches]
) -> Iterator[Tally]:
    """The rows of other tables that refer to the lost ones."""
    for matches in all_matches:
        # Where many rows have no match anyway, they are no better a witness than the day's total.
        jumps = [
            jump for jump in matches.jumps if jump.usual < MAX_USUAL_UNMATCHED_SHARE and set(jump.days) & set(days)
        ]
        if jumps and looks_up(matches, figures.source):
            counts_losses = sum(jump.extra_rows for jump in jumps) >= MIN_MATCHING_SHARE * missed
            yield matches.tally([day for jump in jumps for day in jump.days], [figures], counts_losses=counts_losses)


def _missed_updates(source: Source, stopped_on: int) -> Iterator[Tally]:
    update_times = [
        column
        for column in time_columns(source.step)
        if time_rank(column) == UPDATE_RANK and column != source.time_column
    ]
    if update_times and (tally := tallies.missed_updates(source, update_times[0], stopped_on)):
        yield tally


def _late_rows(figures: Figures, stopped_on: int) -> Iterator[Tally]:
    """A load that stopped also missed the late rows, and the corrections, of the last days that it did load."""
    source = figures.source
    earlier = [day for day in real_days(figures.rows) if day < stopped_on - MAX_DELAY_DAYS]
    if not (figures.of("arrived", "0") and earlier):
        return

    for day in range(stopped_on - MAX_DELAY_DAYS, stopped_on):
        age = _age_of_last_arrival(figures, day)
        # The rows of an older day may all have come in time.
        if age is None or day + age < stopped_on - 1 or day not in figures.rows:
            continue
        if _usually_has_later_rows(figures, age, earlier):
            yield tallies.late_rows(source, day, age)


def _age_of_last_arrival(figures: Figures, day: int) -> int | None:
    return next((age for age in range(MAX_DELAY_DAYS) if not _rows_later_than(figures, day, age)), None)


def _usually_has_later_rows(figures: Figures, age: int, days: Sequence[int]) -> bool:
    return quantile([_rows_later_than(figures, day, age) for day in days], 0.05) > 0


def _rows_later_than(figures: Figures, day: int, age: int) -> float:
    return figures.rows.get(day, 0) - figures.of("arrived", str(age)).get(day, 0)

"""The tallies that a source's repair must pass: those of each of its faults, and those of rows that must not change."""

from collections.abc import Iterable, Iterator, Sequence

from lineage.core.kinds import Kind
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Tally
from lineage.investigation.series.days import Series
from lineage.investigation.sources.figures import Figures
from lineage.investigation.suspects import Suspect

# The repair of these faults deletes rows, or moves them to another day.
SURPLUS_ROW_KINDS = (Kind.VOLUME, Kind.TIME_SHIFT, Kind.DUPLICATES)
MAX_SHIFT_DAYS = 14


def with_all_tallies(suspect: Suspect, others: Sequence[Suspect], all_figures: Iterable[Figures]) -> Suspect:
    """A diagnosis names one cause for each asset, so that cause carries the tallies of the asset's other faults too."""
    figures = next((figures for figures in all_figures if figures.source.asset == suspect.asset), None)
    if figures is None or not suspect.finding.tallies:
        return suspect
    faults = [suspect, *(other for other in others if other.asset == suspect.asset)]
    collected: list[Tally] = []
    for fault in faults:
        collected += fault.finding.tallies
    if "kept rows" not in {tally.shows for tally in collected}:
        collected.append(_rows_to_keep(figures, faults))
    collected += _averages_to_keep(figures, faults)
    return suspect.with_finding(tallies=tuple(collected))


def _rows_to_keep(figures: Figures, faults: Sequence[Suspect]) -> Tally:
    rows = dict(figures.rows)
    # Only days with bad values must keep every row. Rows that seem missing may be on the wrong day, and move back.
    days_with_bad_values: set[int] = set()
    for fault in faults:
        if fault.kind in SURPLUS_ROW_KINDS:
            rows = _without_days_around(rows, fault)
        if fault.column and fault.kind != Kind.TIME_SHIFT:
            days_with_bad_values.update(fault.days)
    return tallies.kept_rows(figures.source, rows, sorted(days_with_bad_values))


def _without_days_around(rows: Series, fault: Suspect) -> Series:
    if not fault.days:
        return {}
    # A time shift is harder to see on some days, so it may have lasted longer than was found.
    margin = MAX_SHIFT_DAYS if fault.kind == Kind.TIME_SHIFT else 1
    around = range(fault.days[0] - margin, fault.days[-1] + margin + 1)
    return {day: count for day, count in rows.items() if day not in around}


def _averages_to_keep(figures: Figures, faults: Sequence[Suspect]) -> Iterator[Tally]:
    if not all(fault.days for fault in faults):
        return
    first_bad_day = min(min(fault.days) for fault in faults)
    for column in dict.fromkeys(fault.column for fault in faults if fault.is_of_an_amount):
        if column and (average := tallies.kept_average(figures, column, first_bad_day)):
            yield average

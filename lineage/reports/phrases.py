"""Shares, days and complaints, in the words that every report of a diagnosis uses."""

from collections.abc import Sequence
from datetime import date, timedelta

from lineage.core.complaints import Complaint

MAX_RANGES = 4


def share(fraction: float) -> str:
    """Rounding never turns "nearly all" into "all", or "a little" into "none"."""
    if 0 < fraction < 0.01:
        return "under 1%"
    if 0.99 < fraction < 1:
        return "over 99%"
    return f"{fraction:.0%}"


def day_ranges(days: Sequence[str]) -> str:
    """Such as "2026-03-01 to 2026-03-03, 2026-03-07"."""
    ranges: list[list[date]] = []
    for day in sorted(map(date.fromisoformat, days)):
        if ranges and day - ranges[-1][-1] == timedelta(days=1):
            ranges[-1].append(day)
        else:
            ranges.append([day])
    if len(ranges) > MAX_RANGES:
        return f"{len(days):,} of the days from {ranges[0][0]} to {ranges[-1][-1]}"
    return ", ".join(
        str(consecutive[0]) if len(consecutive) == 1 else f"{consecutive[0]} to {consecutive[-1]}"
        for consecutive in ranges
    )


def complaint_sentence(complaint: Complaint, column: str | None) -> str:
    """Gives the days and the total in full, so that a person can see how "last week" or "565k" was understood."""
    subject = f"The column {column}" if column else "The data"
    fault = f"too {complaint.direction}" if complaint.direction else "wrong"
    sentence = f"{subject} is {fault}{_period(complaint)}."
    if complaint.expected is not None:
        sentence += f" Its total should be {complaint.expected:,.15g}."
    return sentence


def _period(complaint: Complaint) -> str:
    if complaint.since and complaint.since == complaint.until:
        return f" on {complaint.since} (UTC)"
    if complaint.since and complaint.until:
        return f" from {complaint.since} to {complaint.until} (UTC, both days included)"
    if complaint.since:
        return f" from {complaint.since} (UTC) on"
    if complaint.until:
        return f" up to {complaint.until} (UTC)"
    return ""

"""What the rows of a table and of its snapshots say about when a fault came in."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import median_low

from lineage.gateways.backups.corruption import number_in
from lineage.gateways.backups.scopes import Comparison, Row, Scope, read_rows
from lineage.gateways.backups.table import OpenTable
from lineage.gateways.backups.value_repairs import spoilt_since


def predates_fault(table: OpenTable, saved: Path, scope: Scope) -> bool:
    """Whether the snapshot's own rows show that it was taken before the bad rows of the scope's days were loaded."""
    if scope.fault == "missing":
        return days_with_lost_rows(table, saved, scope) == set(scope.days)
    saved_rows = _suspect_rows(table, saved, scope)
    if scope.fault == "duplicates":
        return len({row.key for row in saved_rows}) == len(saved_rows)
    return _predates_bad_values(table, saved, scope, {row.day for row in saved_rows})


def _predates_bad_values(table: OpenTable, saved: Path, scope: Scope, saved_days: set[str]) -> bool:
    """Every suspect day in the snapshot must have been rewritten since. A day that is unchanged was already bad."""
    rewritten = list(spoilt_since(Comparison(table, None, saved, scope)))
    changed_days = {old.day for _, old in rewritten}
    if scope.vanished:
        changed_days |= days_with_lost_rows(table, saved, scope)
    if changed_days != saved_days:
        return False
    old_values = [old.values[0] for _, old in rewritten]
    new_values = [new.values[0] for new, _ in rewritten]
    other_days = (row.values[0] for row in read_rows(table, saved, scope) if not row.is_suspect)
    return not _was_repaired(old_values, new_values, other_days)


def days_with_lost_rows(table: OpenTable, saved: Path, scope: Scope) -> set[str]:
    saved_rows = Counter((row.day, row.key) for row in _suspect_rows(table, saved, scope))
    current_rows = Counter((row.day, row.key) for row in _suspect_rows(table, None, scope))
    return {day for day, _ in saved_rows - current_rows}


def days_of_bad_loads(table: OpenTable, saved: Path, scope: Scope, failing: set[bytes]) -> tuple[str, ...]:
    """The days of the `failing` rows, if any was loaded since the snapshot. Such a day's other new rows may be bad."""
    failing = failing.difference(table.saved_hashes(saved))
    rows = [row for row in read_rows(table, None, scope) if row.hash in failing]
    new_keys = {row.key for row in rows}.difference(row.key for row in read_rows(table, saved, scope))
    return tuple(sorted({row.day for row in rows if row.day})) if new_keys else ()


def _suspect_rows(table: OpenTable, saved: Path | None, scope: Scope) -> list[Row]:
    return [row for row in read_rows(table, saved, scope) if row.is_suspect]


def _was_repaired(old: Iterable[str | None], new: Iterable[str | None], others: Iterable[str | None]) -> bool:
    """Whether a rewrite brought numbers nearer to those of other days. Then the snapshot has the bad ones."""
    before = _median(old)
    after = _median(new)
    if before is None or not after or not (usual := _median(others)):
        return False
    return _factor_between(after, usual) < _factor_between(before, usual)


def _median(texts: Iterable[str | None]) -> float | None:
    numbers = [float(number) for number in map(number_in, texts) if number is not None]
    return median_low(numbers) if numbers else None


def _factor_between(number: float, usual: float) -> float:
    """At least 1. Infinite if the number is zero or has the opposite sign."""
    ratio = number / usual
    return max(ratio, 1 / ratio) if ratio > 0 else float("inf")

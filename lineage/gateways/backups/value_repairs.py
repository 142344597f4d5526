"""Puts a snapshot's values back into the bad columns of rows that still exist. Their other columns stay."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from lineage.gateways.backups.corruption import is_corrupted_form
from lineage.gateways.backups.scopes import Comparison, Row, Scope, by_key
from lineage.gateways.backups.table import Edit, Mend, OpenTable


class ChangedValue(NamedTuple):
    column: str
    value: str | None
    saved: str | None


class Symptom:
    """Tells the values that show the fault from those that do not."""

    def __init__(self, comparison: Comparison) -> None:
        self.scope = comparison.scope
        self.saved_values: set[tuple[str, str | None]] = set()
        if self.scope.symptom == "new_value":
            for _, values in comparison.table.values(self.scope.compared, comparison.saved):
                self.saved_values.update(zip(self.scope.compared, values, strict=True))

    def shows_in(self, column: str, value: str | None) -> bool:
        if self.scope.symptom == "null":
            return value is None
        return (column, value) not in self.saved_values


def mend_values(comparison: Comparison, edit: Edit) -> None:
    """A bad row that the snapshot has no good version of stays: deleting it would only hide the fault from checks."""
    scope = comparison.scope
    symptom = Symptom(comparison)
    for row, saved_row in _pair_with_saved(comparison):
        if saved_row is None:
            if _is_bad_new_row(row, scope, symptom):
                edit.leave([row.day])
        elif row.is_suspect or saved_row.is_suspect:
            _mend_row(row, saved_row, scope, symptom, edit)
        elif _follows_fault_pattern(row, saved_row, scope):
            # The fault may reach further than the investigation saw.
            edit.leave([saved_row.day])


def _is_bad_new_row(row: Row, scope: Scope, symptom: Symptom) -> bool:
    # With neither days nor a symptom, nothing says that a new row is bad.
    can_tell = bool(scope.days) or scope.symptom != "changed"
    return can_tell and row.is_suspect and any(map(symptom.shows_in, scope.compared, row.values))


def _mend_row(row: Row, saved_row: Row, scope: Scope, symptom: Symptom, edit: Edit) -> None:
    changes = _changed_values(scope, row, saved_row)
    bad = [change for change in changes if symptom.shows_in(change.column, change.value)]
    mendable = tuple(change.column for change in bad if _is_mendable(scope, change))
    if mendable:
        edit.discard[row.hash] += 1
        edit.mends.append(Mend(row.hash, saved_row.hash, mendable))
    # Where any column may be the bad one, it is enough that one was mended.
    is_repaired = len(mendable) == len(bad) or (mendable and scope.vanished)
    if not is_repaired:
        edit.leave([saved_row.day if saved_row.is_suspect else row.day])


def _follows_fault_pattern(row: Row, saved_row: Row, scope: Scope) -> bool:
    changes = _changed_values(scope, row, saved_row)
    return any(saved and is_corrupted_form(value, saved, scope.replaces) for _, value, saved in changes)


def spoilt_since(comparison: Comparison) -> Iterator[tuple[Row, Row]]:
    """The rows that have come to show the fault since the snapshot, each with its version there."""
    symptom = Symptom(comparison)
    for row, saved_row in _pair_with_saved(comparison):
        changes = _changed_values(comparison.scope, row, saved_row)
        if saved_row and saved_row.is_suspect and any(symptom.shows_in(column, value) for column, value, _ in changes):
            yield row, saved_row


def moving_columns(
    table: OpenTable, saved: Path, earlier: Path | None, scope: Scope, failing: Collection[bytes] | None
) -> tuple[str, ...]:
    """The bad columns that also change in sound rows, as a status does.

    `earlier` is the snapshot before `saved`. `failing` are the rows that fail a declared check, if there is one.
    """
    moving: set[str] = set()
    if earlier:
        moving.update(change.column for _, _, change in _overwritten_values(Comparison(table, saved, earlier, scope)))
    moving |= _changed_apart_from_fault(Comparison(table, None, saved, scope), failing)
    return tuple(column for column in scope.compared if column in moving)


def _changed_apart_from_fault(comparison: Comparison, failing: Collection[bytes] | None) -> set[str]:
    """The columns with a change since the snapshot that the fault does not account for."""
    symptom = Symptom(comparison)
    with_pattern = set()
    without_pattern = set()
    in_sound_rows = set()
    for row, saved_row, (column, value, saved) in _overwritten_values(comparison):
        assert saved is not None
        is_suspect = row.is_suspect or saved_row.is_suspect
        passes_check = failing is not None and row.hash not in failing
        if is_corrupted_form(value, saved, comparison.scope.replaces):
            with_pattern.add(column)
        elif is_suspect and not passes_check and symptom.shows_in(column, value):
            without_pattern.add(column)
        else:
            in_sound_rows.add(column)
    # Where the fault has a pattern, a change that does not follow it is an ordinary update.
    return in_sound_rows | (with_pattern & without_pattern)


def _overwritten_values(comparison: Comparison) -> Iterator[tuple[Row, Row, ChangedValue]]:
    """Each changed value, with its row and that row's saved version. Filling in a null does not count."""
    for row, saved_row in _pair_with_saved(comparison):
        if saved_row is None:
            continue
        for change in _changed_values(comparison.scope, row, saved_row):
            if change.saved is not None:
                yield row, saved_row, change


def _is_mendable(scope: Scope, change: ChangedValue) -> bool:
    if change.saved is None:
        return False
    # In a moving column the change may be a good one, and the snapshot's value may be out of date.
    return change.column not in scope.moving or is_corrupted_form(change.value, change.saved, scope.replaces)


def _pair_with_saved(comparison: Comparison) -> Iterator[tuple[Row, Row | None]]:
    """Each row that was written since the snapshot, with its version there if there is no doubt which that is."""
    removed = by_key(comparison.removed)
    for key, rows in by_key(comparison.added).items():
        versions = removed.get(key, [])
        are_copies = bool(comparison.scope.key) and len({row.hash for row in rows}) == 1
        is_unambiguous = (are_copies or len(versions) == len(rows)) and len({row.values for row in versions}) == 1
        for row in rows:
            yield row, versions[0] if is_unambiguous else None


def _changed_values(scope: Scope, row: Row, saved_row: Row | None) -> list[ChangedValue]:
    if saved_row is None:
        return []
    columns = zip(scope.compared, row.values, saved_row.values, strict=True)
    return [ChangedValue(column, value, saved) for column, value, saved in columns if value != saved]

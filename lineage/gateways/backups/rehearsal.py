"""Working out the rows that a restore leaves in a table, in scratch files. The table is only read."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from lineage.gateways.backups.edits import edit_for
from lineage.gateways.backups.rows import Content, summarise_hashes, unpaired
from lineage.gateways.backups.scopes import Scope
from lineage.gateways.backups.store import BackupError
from lineage.gateways.backups.table import Edit, OpenTable, unquoted_name


class Rehearsal(msgspec.Struct, frozen=True, kw_only=True):
    """A changed row is one discarded and one brought back."""

    # All the rows afterwards, in the form of a snapshot. None if nothing changes.
    rows: Path | None
    before: Content
    discarded: Content
    brought_back: Content
    # What may still be bad or missing afterwards. The days may be known without a count, or the count without days.
    rows_left: int
    days_left: tuple[str, ...]
    # Gone since the snapshot, perhaps on purpose, and not brought back.
    rows_deleted: int

    @property
    def kept(self) -> int:
        return self.before.rows - self.discarded.rows

    @property
    def after(self) -> Content:
        total = self.before.total - self.discarded.total + self.brought_back.total
        return Content(self.kept + self.brought_back.rows, total)


def rehearse(table: OpenTable, repairs: Sequence[tuple[Path, Scope | None]], scratch: Path) -> Rehearsal:
    """Each repair is a snapshot's rows with a scope, or with none for the whole table. It builds on those before it."""
    current = None
    rows_left = 0
    rows_deleted = 0
    days_left: set[str] = set()
    for position, (saved, scope) in enumerate(repairs):
        if scope is None:
            current = saved
            continue
        edit = edit_for(table, current, saved, scope)
        rows_left += edit.rows_left
        days_left |= edit.days_left
        # Each repair sees the same deleted rows again.
        rows_deleted = max(rows_deleted, edit.rows_deleted)
        if edit.discard or edit.bring_back:
            edited = scratch / f"edited-{position}"
            table.write_edited(current, saved, edit, edited)
            _require_complete(table, current, edit, edited)
            current = edited
    discarded = Content()
    brought_back = Content()
    if current:
        only_before, only_after = unpaired(table.hashes(), table.saved_hashes(current))
        discarded = summarise_hashes(only_before.elements())
        brought_back = summarise_hashes(only_after.elements())
    return Rehearsal(
        rows=current if discarded.rows or brought_back.rows else None,
        before=summarise_hashes(table.hashes()),
        discarded=discarded,
        brought_back=brought_back,
        rows_left=rows_left,
        days_left=tuple(sorted(days_left)),
        rows_deleted=rows_deleted,
    )


def _require_complete(table: OpenTable, current: Path | None, edit: Edit, edited: Path) -> None:
    """Every later check compares with this file, so a row that is missing from it would be lost unnoticed."""
    before = summarise_hashes(table.saved_hashes(current) if current else table.hashes())
    expected = before.rows - edit.discard.total() + edit.bring_back.total() + len(edit.mends)
    if summarise_hashes(table.saved_hashes(edited)).rows != expected:
        raise BackupError(
            f"A copy of {unquoted_name(table.quoted)} did not get the rows that it should, so it is unchanged."
        )

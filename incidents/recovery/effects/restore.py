"""The `restore` step: putting rows back from a snapshot of the table, exactly as the approved plan said."""

import tempfile
from pathlib import Path

from incidents.models.steps import StepRun
from incidents.policy.snapshots import snapshot_store
from incidents.recovery.effects.run import Run, StepFailed, now
from incidents.recovery.effects.sql import session_name, write_address
from incidents.recovery.effects.swaps import open_writable
from incidents.recovery.plans.steps import PLAN_AGAIN, RestoreSnapshot
from lineage.gateways.backups.reading import open_table, translate_errors
from lineage.gateways.backups.rehearsal import Rehearsal, rehearse
from lineage.gateways.backups.rows import summarise_hashes
from lineage.gateways.backups.scopes import Scope
from lineage.gateways.backups.store import Backup, Store
from lineage.gateways.backups.table import unquoted_name


def restore(run: Run) -> None:
    approved = run.content
    assert isinstance(approved, RestoreSnapshot)
    store = snapshot_store(run.policy)
    name = unquoted_name(approved.table)
    backups, repairs = _open_approved_snapshots(run, approved, store)
    backend = backups[-1].backend
    warehouse = backups[-1].warehouse
    address = write_address(run)
    if address.backend != backend:
        raise StepFailed(f"The snapshot is of a {backend} table, but the url of {run.step.name} is not one.")
    with (
        tempfile.TemporaryDirectory(prefix="headwater-restore-") as scratch,
        translate_errors(address),
        open_writable(address, warehouse, approved.table, run.remaining + 1, session_name(run)) as table,
        run.stoppable(table.interrupt),
    ):
        for backup in backups:
            table.require_restorable(backup)
        change = rehearse(table, repairs, Path(scratch))
        _require_approved(approved, change)
        wanted = change.after
        run.check()
        replaced = table.save(store, now(), replaced=True)
        run.log.say(f"Kept the table as it was in snapshot {replaced.id}.")
        is_partial = bool(approved.left_to_reload or change.rows_left or change.days_left or change.rows_deleted)
        run.remember(replaced=replaced.id, content=wanted.checksum, partial=is_partial)
        if change.rows:
            with table.replacing(change.rows):
                if summarise_hashes(table.hashes()) != wanted:
                    raise StepFailed(f"{name} would not have matched the plan, so it is unchanged. Has it a trigger?")
                run.check()
    run.log.say(f"Rows discarded: {change.discarded.rows:,}. Brought back: {change.brought_back.rows:,}.")
    _record(run, approved)


def _open_approved_snapshots(
    run: Run, approved: RestoreSnapshot, store: Store
) -> tuple[list[Backup], list[tuple[Path, Scope | None]]]:
    """The snapshot of each repair; and each one's verified file of rows, with the scope of its repair."""
    backups = []
    repairs = []
    for repair in approved.repairs:
        backup = store.get(approved.warehouse, approved.table, repair.snapshot)
        if backup.checksum != repair.checksum:
            raise StepFailed(f"Snapshot {backup.id} is not the one that was approved: its checksum differs.")
        repairs.append((store.verified(backup), repair.scope))
        backups.append(backup)
        run.log.say(f"Snapshot {backup.id} matches its checksum.")
    return backups, repairs


def _require_approved(approved: RestoreSnapshot, change: Rehearsal) -> None:
    discarded = change.discarded
    brought_back = change.brought_back
    if discarded.rows and discarded.checksum != approved.discarded_checksum:
        difference = _describe_difference("discard", discarded.rows, approved.rows_discarded)
    elif approved.scope and brought_back.rows and brought_back.checksum != approved.brought_back_checksum:
        difference = _describe_difference("bring back", brought_back.rows, approved.rows_brought_back)
    else:
        return
    raise StepFailed(
        f"{unquoted_name(approved.table)} has changed since this plan was made, so nothing was restored. "
        f"{difference} {PLAN_AGAIN}"
    )


def _describe_difference(action: str, count: int, approved_count: int) -> str:
    """A plan holds one checksum of its rows together, so it cannot say which of them changed."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    if count != approved_count:
        return f"It would now {action} {rows}, and the approval was for {approved_count:,}."
    return f"It would still {action} {rows}, but at least one was updated since, or is a different row."


def read_back(run: Run) -> bool:
    """Compares the table's checksum, which also shows whether an interrupted restore had committed."""
    approved = run.content
    assert isinstance(approved, RestoreSnapshot)
    if "content" not in run.record.facts:
        return False
    if approved.scope and run.record.outcome == StepRun.Outcome.SUCCEEDED:
        # Its checksum was compared before the commit, and a load that waited for the lock may have changed it since.
        return True
    with open_table(write_address(run), approved.table, approved.timeout_seconds) as table:
        if summarise_hashes(table.hashes()).checksum != run.record.facts["content"]:
            return False
    if run.record.outcome == StepRun.Outcome.RUNNING:
        _record(run, approved)
        run.end(StepRun.Outcome.SUCCEEDED, "The worker was interrupted, but the table has the restored rows.")
    return True


def _record(run: Run, approved: RestoreSnapshot) -> None:
    if run.record.facts.get("partial"):
        # No rebuild is recorded, because the proof engine would take the table as clean from then on.
        run.log.say("Some rows may still be bad or missing, and must be loaded again.")
        return
    run.rebuilt_all(f"restored snapshot {approved.snapshot}, taken at {approved.taken_at}", full=False)

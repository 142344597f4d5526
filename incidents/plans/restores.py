"""Planning a restore, with read-only access."""

from incidents.plans.steps import RestoreSnapshot, heading
from incidents.policy import Policy, policy_folder
from incidents.policy.snapshots import snapshot_store
from incidents.policy.steps import Step
from lineage.core.snapshot import Asset
from lineage.core.times import iso, spoken
from lineage.gateways.backups.reading import locate_asset, open_table
from lineage.gateways.backups.store import BackupError


def plan_restore(policy: Policy, step: Step, asset: Asset, before: int) -> RestoreSnapshot:
    """A LineageError says why there can be none."""
    assert step.restore
    common, store = heading(policy, step, [asset]), snapshot_store(policy)
    address, quoted = locate_asset(policy.warehouses, policy_folder(), asset)
    backup = store.newest(address.policy.name, quoted, before=before)
    if backup is None:
        raise BackupError(f"It has no snapshot from before {spoken(before)}.")
    rows = store.verified(backup)
    with open_table(address, quoted, common["timeout_seconds"]) as table:
        difference = table.compare(backup, rows)
    return RestoreSnapshot(
        **common,
        url=step.restore.url,
        warehouse=backup.warehouse,
        table=quoted,
        snapshot=backup.id,
        taken_at=iso(backup.taken_at),
        checksum=backup.checksum,
        rows_kept=difference.kept,
        rows_discarded=difference.discarded.rows,
        rows_brought_back=difference.brought_back,
        discarded_checksum=difference.discarded.checksum,
    )

"""Table snapshots, as the policy file sets them up."""

from pathlib import Path

from incidents.policy import Policy, policy_folder
from lineage.core.errors import InvalidInput
from lineage.core.times import now
from lineage.gateways.backups.store import Backup, Store


def snapshot_store(policy: Policy, base: Path | None = None) -> Store:
    if not policy.recovery.snapshots.folder:
        raise InvalidInput("The policy file names no folder for snapshots. Set recovery.snapshots.folder.")
    return Store(((base or policy_folder()) / Path(policy.recovery.snapshots.folder).expanduser()).absolute())


def take_snapshot(policy: Policy, table: str, *, at: int | None = None, base: Path | None = None) -> Backup:
    """Copy a table, named by URN or by name, through its read-only entry under `warehouses`.

    `at` (milliseconds) dates the copy, by default when it was opened. `base` stands in for the policy file's folder.
    """
    # The drivers are large.
    from lineage.gateways.backups.reading import locate_named, open_table

    store = snapshot_store(policy, base)
    address, quoted = locate_named(policy.warehouses, base or policy_folder(), table)
    with open_table(address, quoted, policy.limits.step_timeout.total_seconds()) as opened:
        return opened.save(store, now() if at is None else at)

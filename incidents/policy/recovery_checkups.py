"""What `headwater doctor` says of recovery. It runs no step, and logs in nowhere."""

import os
from collections.abc import Iterator

from incidents.policy import Policy
from incidents.policy.programs import dbt_paths, folder, program
from incidents.policy.recovery import ORDINARY
from incidents.policy.snapshots import snapshot_store
from incidents.policy.steps import Step
from lineage.core.checkup import Checkup
from lineage.core.errors import LineageError
from lineage.core.times import format_time

REMOTE_WORKER_HINT = "That is fine if the recovery worker runs elsewhere, and has it."


def examine(policy: Policy) -> Iterator[Checkup]:
    if policy.recovery.snapshots.folder:
        yield _check_snapshots(policy)
    yield from map(_check_step, policy.recovery.steps)


def _check_snapshots(policy: Policy) -> Checkup:
    store = snapshot_store(policy)
    try:
        newest = {path.parent: path for path in store.manifests() if not path.stem.endswith("-replaced")}
        backups = [store.read(path) for path in newest.values()]
        for backup in backups:
            store.verified(backup)
    except LineageError as error:
        return Checkup("snapshots", "problem", str(error), "`headwater snapshot verify` checks them all.")
    if not backups:
        return Checkup("snapshots", "note", f"{store.folder} has none", "Run `headwater snapshot take` on a schedule.")
    oldest = format_time(min(backup.taken_at for backup in backups))
    return Checkup("snapshots", "ok", f"each table's newest is intact, and from {oldest} or later")


def _check_step(step: Step) -> Checkup:
    try:
        if step.dbt:
            dbt_paths(step.dbt)
        if step.command:
            program(step.command.arguments[0])
            folder(step.command.directory)
    except LineageError as error:
        return Checkup("recovery step", "problem", f"{step.name}: {error}", REMOTE_WORKER_HINT)
    unset = sorted(name for name in step.variables if name not in os.environ and not ORDINARY.fullmatch(name))
    if unset:
        return Checkup(
            "recovery step", "note", f"{step.name} needs {', '.join(unset)}, not set here", REMOTE_WORKER_HINT
        )
    return Checkup("recovery step", "ok", f"{step.name} has the files and variables that it names")

"""Planning a restore, with read-only access. No Django, so that the evaluation can run it without a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from incidents.policy import Policy
from incidents.policy.snapshots import snapshot_store
from incidents.policy.steps import RestoreStep, Step
from incidents.recovery.plans.damage import Damage
from incidents.recovery.plans.restore_scopes import dating_column, scope_for
from lineage.core.asset_rules import Check, rule_for
from lineage.core.snapshot import Asset
from lineage.core.times import format_time
from lineage.core.urns import column_name
from lineage.gateways.backups.fault_dates import days_of_bad_loads, days_with_lost_rows, predates_fault
from lineage.gateways.backups.reading import locate_asset, open_table, violation_condition
from lineage.gateways.backups.rehearsal import Rehearsal, rehearse
from lineage.gateways.backups.rows import summarise_hashes
from lineage.gateways.backups.scopes import Scope
from lineage.gateways.backups.store import Backup, BackupError, Damaged, NeedsReload, Store
from lineage.gateways.backups.table import OpenTable
from lineage.gateways.backups.value_repairs import moving_columns

OTHER_WAYS_TO_REPAIR = (
    "Repair it with a sql step, or set `replace: table` to discard all that was written since the snapshot."
)
# Duplicates go first, since a repeated key pairs with nothing. Values go last, so that restored rows are fixed too.
REPAIR_ORDER = ("duplicates", "missing", "values")
MAX_DAYS_LISTED = 10


class Repair(NamedTuple):
    backup: Backup
    # None for the whole table.
    scope: Scope | None
    # Bad days that the table has no column to find rows by.
    unreachable_days: tuple[str, ...] = ()


class RestorePlan(Struct, frozen=True):
    repairs: tuple[Repair, ...]
    rehearsal: Rehearsal
    # Sentences. Empty if nothing is known to be left.
    left_to_reload: str


@contextmanager
def plan_restore(
    policy: Policy, step: Step, asset: Asset, before: int, damages: Sequence[Damage], *, base: Path
) -> Iterator[RestorePlan]:
    """Raises a LineageError that says why, if no restore is possible.

    The rehearsal's file of rows exists only during the block.
    """
    assert step.restore
    store = snapshot_store(policy, base)
    address, quoted = locate_asset(policy.warehouses, base, asset)
    rule = rule_for(policy.assets, asset)
    faults = []
    for damage in sorted(damages, key=lambda damage: REPAIR_ORDER.index(damage.fault)):
        checks = [check for check in rule.checks if _detects(check, damage) and step.restore.replace != "table"]
        faults.append((damage, violation_condition(address, quoted, checks) if checks else ""))
    seconds = (step.timeout or policy.limits.step_timeout).total_seconds()
    with TemporaryDirectory(prefix="headwater-restore-") as scratch:
        with open_table(address, quoted, seconds) as table:
            plan = Planner(store, table, step.restore, rule.time_column, before).plan(faults, Path(scratch))
        yield plan


class Planner:
    """Plans the restore of one table. Snapshots taken before `before` are good."""

    def __init__(self, store: Store, table: OpenTable, settings: RestoreStep, time_column: str, before: int) -> None:
        self.store = store
        self.table = table
        self.settings = settings
        self.time_column = time_column
        self.before = before

    def plan(self, faults: Sequence[tuple[Damage, str]], scratch: Path) -> RestorePlan:
        """Each fault comes with an SQL condition for the rows that fail its declared checks, or an empty one."""
        repairs, refusals = self._plan_repairs(faults)
        rows = [(self.store.verified(repair.backup), repair.scope) for repair in repairs]
        rehearsal = rehearse(self.table, rows, scratch)
        unreachable = [day for repair in repairs for day in repair.unreachable_days]
        rehearsal = replace(rehearsal, days_left=tuple(sorted({*rehearsal.days_left, *unreachable})))
        left = " ".join([*_left_to_reload(repairs, rehearsal), *_left_deleted(rehearsal), *refusals])
        if rehearsal.rows is None and summarise_hashes(self.table.saved_hashes(rows[0][0])) != rehearsal.before:
            snapshot = repairs[0].backup.id
            if left:
                raise NeedsReload(f"Snapshot {snapshot} can repair none of its rows. {left}", rehearsal.days_left)
            raise BackupError(f"Snapshot {snapshot} does not show which of its rows are bad. {_advice(repairs)}")
        return RestorePlan(tuple(repairs), rehearsal, left)

    def _plan_repairs(self, faults: Sequence[tuple[Damage, str]]) -> tuple[list[Repair], list[str]]:
        """The repairs, and a sentence for each fault that has no usable snapshot. Raises if none has one."""
        if self.settings.replace == "table":
            oldest = min((self._find_good_snapshot(damage) for damage, _ in faults), key=lambda backup: backup.taken_at)
            self.table.require_restorable(oldest)
            return [Repair(oldest, None)], []
        repairs = []
        errors = []
        for damage, condition in faults:
            try:
                repairs.append(self._plan_repair(damage, condition))
            except BackupError as error:
                errors.append(error)
        if not repairs:
            raise errors[0]
        return repairs, [f"Another of its faults cannot be restored. {error}" for error in errors]

    def _plan_repair(self, damage: Damage, condition: str) -> Repair:
        failing = set(self.table.hashes_where(condition)) if condition else set()
        if failing and not damage.days:
            damage = self._with_days(damage, failing)
        backup = self._find_good_snapshot(damage)
        rows = self.store.verified(backup)
        self.table.require_restorable(backup)
        scope = self._scope(rows, damage)
        if scope.vanished:
            # No column is known to be bad, so a change in any of them may be a good one.
            scope = replace(scope, moving=scope.compared)
        elif scope.fault == "values":
            # A check that no row fails does not see this fault.
            moving = moving_columns(self.table, rows, self._rows_before(backup), scope, failing or None)
            scope = replace(scope, moving=moving)
        # Duplicates are found without days. For any other fault, the snapshot is from before the bad days.
        is_unreachable = not scope.days and scope.fault != "duplicates" and damage.loaded_by is not None
        return Repair(backup, scope, damage.days if is_unreachable else ())

    def _with_days(self, damage: Damage, failing: set[bytes]) -> Damage:
        """A fault that only a check found has no days on record. The rows that fail the check have them."""
        known_good = self._find_good_snapshot(damage)
        self.table.require_restorable(known_good)
        rows = self.store.verified(known_good)
        scope = replace(self._scope(rows, damage), time_column=dating_column(self.table, damage, self.time_column))
        return replace(damage, days=days_of_bad_loads(self.table, rows, scope, failing))

    def _find_good_snapshot(self, damage: Damage) -> Backup:
        before = max(self.before, damage.last_good + 1) if damage.last_good else self.before
        backup = self._find_later_snapshot(damage, before)
        if backup is None:
            backup = self.store.newest(self.table.warehouse, self.table.quoted, before=before)
        if backup is None:
            raise BackupError(f"It has no snapshot from before {format_time(before)}.")
        return backup

    def _find_later_snapshot(self, damage: Damage, before: int) -> Backup | None:
        """A snapshot taken after `before` whose rows show that it is good, or else one that has some of the lost rows.

        `before` may be the event time of the bad rows. They were loaded later, so a later snapshot can lack them.
        """
        # Duplicates can be seen in a snapshot without knowing their days.
        needs_days = damage.fault != "duplicates"
        if not damage.loaded_by or (needs_days and not damage.days):
            return None
        table = self.table
        partly_good = None
        for backup in self.store.taken_between(table.warehouse, table.quoted, before, damage.loaded_by):
            if backup.columns != table.columns:
                continue
            rows = self.store.verified(backup)
            scope = self._scope(rows, damage)
            if needs_days and not scope.days:
                continue
            if predates_fault(table, rows, scope):
                return backup
            if partly_good is None and scope.fault == "missing" and days_with_lost_rows(table, rows, scope):
                partly_good = backup
        return partly_good

    def _rows_before(self, backup: Backup) -> Path | None:
        """The rows of the snapshot before `backup`. They are only evidence, so a damaged file is ignored."""
        try:
            earlier = self.store.newest(backup.warehouse, backup.table, before=backup.taken_at)
            return self.store.verified(earlier) if earlier and earlier.columns == backup.columns else None
        except Damaged:
            return None

    def _scope(self, rows: Path, damage: Damage) -> Scope:
        return scope_for(self.table, rows, damage, self.settings.key, self.time_column)


def _detects(check: Check, damage: Damage) -> bool:
    """Whether the rows that fail the check are among the bad ones."""
    if damage.fault != "values" or check.unique:
        return False
    return not damage.columns or column_name(check.column) in map(column_name, damage.columns)


def _left_to_reload(repairs: Sequence[Repair], rehearsal: Rehearsal) -> list[str]:
    """Sentences on what the restore cannot repair, why, and what to reload."""
    if not (rehearsal.days_left or rehearsal.rows_left):
        return []
    sentences = []
    if rehearsal.rows_left:
        rows = _format_rows(rehearsal.rows_left)
        sentences.append(f"It leaves {rows} that may be bad or missing, with no version that is known to be good.")
    scopes = [repair.scope for repair in repairs if repair.scope and not repair.scope.vanished]
    return [*sentences, *_reasons_left(scopes, rehearsal), _reload_advice(rehearsal.days_left)]


def _reasons_left(scopes: Sequence[Scope], rehearsal: Rehearsal) -> list[str]:
    reasons = []
    if moving := [column for scope in scopes for column in scope.moving]:
        reasons.append(f"Sound rows change in {', '.join(moving)} too, so saved values may be out of date.")
    if rehearsal.rows_left and any(scope.fault == "duplicates" and not scope.has_row_ids for scope in scopes):
        reasons.append("The table has no key, so identical rows that the snapshot lacks may all be true ones.")
    return reasons


def _reload_advice(days: Sequence[str]) -> str:
    if not days:
        return "Load them again."
    if len(days) <= MAX_DAYS_LISTED:
        return f"Load {', '.join(days)} (UTC) again."
    return f"Load {days[0]} to {days[-1]} (UTC) again."


def _format_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _left_deleted(rehearsal: Rehearsal) -> list[str]:
    if not rehearsal.rows_deleted:
        return []
    rows = _format_rows(rehearsal.rows_deleted)
    return [
        f"It does not bring back {rows} that may have been deleted on purpose: outside the fault's days and segment, "
        "or with an id that is gone there too. Reload only what was not."
    ]


def _advice(repairs: Sequence[Repair]) -> str:
    if any(repair.scope and not repair.scope.key for repair in repairs):
        return f"It has no key: give the step a `key`. {OTHER_WAYS_TO_REPAIR}"
    return OTHER_WAYS_TO_REPAIR

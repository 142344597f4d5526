"""`headwater snapshot`: the copies of tables that a restore goes back to."""

import click

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.output import json_option, print_failure, print_json
from incidents.policy import load_policy
from incidents.policy.snapshots import snapshot_store, take_snapshot
from lineage.core.errors import AssetUnknown, InvalidInput, LineageError
from lineage.core.times import iso
from lineage.core.urns import name_of
from lineage.gateways.backups.store import Backup, Damaged, Store
from lineage.gateways.backups.table import unquoted_name
from lineage.reports.terminal import printable

ANY_TABLE = ""

tables_argument = click.argument("tables", metavar="[TABLE]...", nargs=-1)


@click.group()
def command() -> None:
    """Checksummed copies of DuckDB and Postgres tables, kept in recovery.snapshots.folder."""


@command.command()
@tables_argument
@json_option
def take(tables: tuple[str, ...], as_json: bool) -> int:
    """Copy each TABLE, given by URN or name. Default: recovery.snapshots.tables.

    Only reads the warehouse. Exits 0, or 2 if a table could not be copied.
    """
    policy = load_policy()
    if not (tables := tables or policy.recovery.snapshots.tables):
        raise InvalidInput("Name a table, or list some under recovery.snapshots.tables in the policy file.")
    code = FINE
    for table in tables:
        try:
            _show(take_snapshot(policy, table), as_json)
        except LineageError as error:
            print_failure(table, error, as_json=as_json)
            code = COULD_NOT_TELL
    return code


@command.command("list")
@tables_argument
@json_option
def list_(tables: tuple[str, ...], as_json: bool) -> int:
    """List the snapshots, of all tables or of those given. Exits 1 if a manifest is damaged."""
    return _show_snapshots(tables, as_json, verifying=False)


@command.command()
@tables_argument
@json_option
def verify(tables: tuple[str, ...], as_json: bool) -> int:
    """Check snapshots against their checksums. Exits 0 if all are intact, 1 if one is damaged, 2 if there are none."""
    return _show_snapshots(tables, as_json, verifying=True)


def _show_snapshots(tables: tuple[str, ...], as_json: bool, *, verifying: bool) -> int:
    store = snapshot_store(load_policy())
    wanted = tables or (ANY_TABLE,)
    code = FINE
    unmatched = set(wanted)
    for manifest in store.manifests():
        try:
            backup = store.read(manifest)
            if matching := {table for table in wanted if _is_of_table(backup, table)}:
                unmatched -= matching
                _show(backup, as_json, store if verifying else None)
        except LineageError as error:
            print_failure(manifest.parent.name, error, as_json=as_json)
            code = max(code, PROBLEM_FOUND if isinstance(error, Damaged) else COULD_NOT_TELL)
    # An unreadable manifest has been reported, and is not the same as having no snapshots.
    if tables or code == FINE:
        for table in sorted(unmatched):
            code = max(code, _report_missing(store, table, as_json, verifying=verifying))
    return code


def _report_missing(store: Store, table: str, as_json: bool, *, verifying: bool) -> int:
    if table != ANY_TABLE:
        print_failure(table, AssetUnknown(f"{store.folder} has no snapshot of {table}."), as_json=as_json)
        return COULD_NOT_TELL
    message = f"{store.folder} has no snapshot."
    if verifying:
        print_failure(table, AssetUnknown(message), as_json=as_json)
        return COULD_NOT_TELL
    click.echo(printable(message), err=True)
    return FINE


def _is_of_table(backup: Backup, table: str) -> bool:
    """Compares the names' last parts, and asks no warehouse: it may be gone when its snapshots are wanted."""
    stored = f".{unquoted_name(backup.table)}".casefold()
    given = f".{name_of(table)}".casefold()
    return table == ANY_TABLE or stored.endswith(given) or given.endswith(stored)


def _show(backup: Backup, as_json: bool, verify_in: Store | None = None) -> None:
    if verify_in:
        verify_in.verified(backup)
    table = unquoted_name(backup.table)
    if as_json:
        facts = {name: getattr(backup, name) for name in ("id", "warehouse", "kind", "rows", "checksum")}
        print_json({**facts, "table": table, "taken_at": iso(backup.taken_at)})
    else:
        rows = f"{backup.rows:,} row{'' if backup.rows == 1 else 's'}"
        click.echo(printable(f"{backup.id}  {table} in {backup.warehouse}  {rows}{'  intact' if verify_in else ''}"))

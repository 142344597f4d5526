"""Finding a table, and opening it read-only."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import psycopg

from lineage.core.asset_rules import Check
from lineage.core.errors import AssetAmbiguous, AssetUnknown
from lineage.core.snapshot import Asset
from lineage.core.urns import is_asset_urn, name_of
from lineage.gateways.backups import duck
from lineage.gateways.backups.errors import explain
from lineage.gateways.backups.postgres import open_postgres
from lineage.gateways.backups.store import BackupError
from lineage.gateways.backups.table import OpenTable, unquoted_name
from lineage.gateways.warehouses.address import Address, address_of
from lineage.gateways.warehouses.conditions import violation
from lineage.gateways.warehouses.engines import Pool
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.files import DuckDbSession
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for
from lineage.gateways.warehouses.servers import PostgresSession
from lineage.gateways.warehouses.session import Session
from lineage.gateways.warehouses.tables import Table, find_table

BACKENDS = ("duckdb", "postgres")
LOOKUP_SECONDS = 60


class _LockWaitingSession(DuckDbSession):
    def _connect(self) -> None:
        self._connection = duck.connect(self.address, write=False)


@contextmanager
def translate_errors(address: Address) -> Iterator[None]:
    """Turns a probe's or a driver's error into a BackupError that is safe to show."""
    name = address.policy.name
    try:
        yield
    except (ProbeFailure, BackupError) as failure:
        raise failure if isinstance(failure, BackupError) else BackupError(str(failure)) from None
    except (duckdb.Error, psycopg.Error) as error:
        raise BackupError(f"{name} refused{explain(error, address.secrets)}") from None


def address_for(warehouse: WarehousePolicy, base: Path) -> Address:
    try:
        return address_of(warehouse, base)
    except ProbeFailure as failure:
        raise BackupError(str(failure)) from None


def locate(address: Address, name: str) -> str:
    """The quoted name of the table that `name` means."""
    return _find(address, name).quoted


def violation_condition(address: Address, quoted: str, checks: Sequence[Check]) -> str:
    """A condition that is true of a row that fails any of them."""
    table = _find(address, unquoted_name(quoted))
    with translate_errors(address):
        return " OR ".join(f"({violation(table, check)})" for check in checks)


def _find(address: Address, name: str) -> Table:
    if address.backend not in BACKENDS:
        raise BackupError(f"Snapshots are for DuckDB and Postgres, and {address.policy.name} is neither.")
    with translate_errors(address), closing(Pool(address, LOOKUP_SECONDS)) as pool:
        session: Session
        if address.backend == "duckdb":
            session = _LockWaitingSession(address, LOOKUP_SECONDS)
        else:
            session = PostgresSession(address, LOOKUP_SECONDS, pool)
        try:
            with session.opened():
                return find_table(session, name)
        except ProbeFailure as failure:
            if " has no table " in str(failure):
                raise AssetUnknown(str(failure)) from None
            raise


def locate_asset(warehouses: Sequence[WarehousePolicy], base: Path, asset: Asset) -> tuple[Address, str]:
    match = warehouse_for(warehouses, asset)
    if match is None:
        raise AssetUnknown(f"No entry under `warehouses` holds {name_of(asset.urn)}.")
    warehouse, urn = match
    address = address_for(warehouse, base)
    return address, locate(address, warehouse.local_name(urn) or "")


def locate_named(warehouses: Sequence[WarehousePolicy], base: Path, name: str) -> tuple[Address, str]:
    """By URN, or by its name in the one DuckDB or Postgres warehouse that has it. No catalog is asked."""
    if is_asset_urn(name):
        return locate_asset(warehouses, base, Asset(name))
    matches = []
    for warehouse in warehouses:
        if not warehouse.url.startswith((*BACKENDS, "$")):
            continue
        if (address := address_for(warehouse, base)).backend in BACKENDS:
            try:
                matches.append((address, locate(address, name.removeprefix(f"{warehouse.instance}."))))
            except AssetUnknown:
                continue
    if len(matches) > 1:
        candidates = [f"{unquoted_name(quoted)} in {address.policy.name}" for address, quoted in matches]
        raise AssetAmbiguous(f"{name} could be {' or '.join(candidates)}. Give its URN.", candidates)
    if not matches:
        raise AssetUnknown(f"No DuckDB or Postgres warehouse in the policy file has a table {name}.")
    return matches[0]


@contextmanager
def open_table(address: Address, quoted: str, seconds: float) -> Iterator[OpenTable]:
    is_duckdb = address.backend == "duckdb"
    with (
        translate_errors(address),
        duck.open_duck(address, quoted) if is_duckdb else open_postgres(address, quoted, seconds) as table,
    ):
        yield table

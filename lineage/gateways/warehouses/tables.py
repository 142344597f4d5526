"""Finding the physical table that a URN's name means, and what its columns hold."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from lineage.core.inquiry import Holds
from lineage.core.urns import column_name
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.session import Session
from lineage.sql.dialects import DUCKDB, SQLITE, Dialect

Location = tuple[str, str, str]

TYPES: tuple[tuple[Holds, str], ...] = (
    ("zoned_time", "timestamp with time zone|timestamptz|timestamp_[l]?tz"),
    ("plain_time", "timestamp( without time zone|_ntz|_s|_ms|_ns)?|datetime"),
    ("date", "date"),
    ("boolean", "bool(ean)?"),
    (
        "number",
        r"u?(tiny|small|big|huge)?int(eger|\d+)?|(big)?numeric|number|decimal|real|float\d*|double( precision)?",
    ),
    ("text", "text|string|varchar|char(acter)?( varying)?|citext"),
)
SQLITE_TYPES: tuple[tuple[Holds, str], ...] = (
    ("any_time", ".*(date|timestamp).*"),
    ("boolean", "bool(ean)?"),
    ("text", ".*(char|clob|text).*"),
    ("number", ".*(int|real|floa|doub|decimal).*"),
    ("other", "blob"),
    ("anything", ".*"),
)


@dataclass(frozen=True)
class TableColumn:
    name: str
    physical: str
    quoted: str
    holds: Holds
    is_whole: bool = False


@dataclass(frozen=True)
class Table:
    dialect: Dialect
    quoted: str
    # By our name for each, in the table's order.
    columns: dict[str, TableColumn]
    location: Location = ("", "", "")

    def column(self, name: str) -> TableColumn:
        if column_name(name) not in self.columns:
            raise ProbeFailure(f"The table has no column {name}.")
        return self.columns[column_name(name)]


def find_table(session: Session, name: str) -> Table:
    """`name` is what follows the instance. A database that it names must be the one that the table is in."""
    found = find_tables(session, [name])[name]
    if isinstance(found, ProbeFailure):
        raise found
    return found


def find_tables(session: Session, names: Sequence[str]) -> dict[str, Table | ProbeFailure]:
    """With one statement for each view that lists columns."""
    views: dict[str, str | None] = {}
    by_view: dict[str | None, list[str]] = defaultdict(list)
    for name in names:
        schema = name.rpartition(".")[0]
        if schema not in views:
            views[schema] = session.columns_view(name)
        by_view[views[schema]].append(name)
    tables: dict[str, Table | ProbeFailure] = {}
    for view, listed in by_view.items():
        found = _columns(session, view, listed) if view else {}
        for name in listed:
            try:
                location = _choose(session, name, found)
                tables[name] = _table(session.dialect, location, found[location])
            except ProbeFailure as failure:
                tables[name] = failure
    return tables


def table_sizes(session: Session, tables: Sequence[Table]) -> dict[str, int]:
    """The warehouse's own estimates of rows, by quoted name, rounded so that they rarely change."""
    dialect = session.dialect
    if not dialect.sizes or not tables:
        return {}
    named = " OR ".join(_named(dialect, table.location[2]) for table in tables)
    known = {(schema, name): rows for schema, name, rows in session.describe(dialect.sizes.format(named=f"({named})"))}
    sizes = {table.quoted: known.get(table.location[1:]) for table in tables}
    # Postgres says -1 of a table that it has not analysed yet.
    return {quoted: int(float(f"{rows:.1g}")) for quoted, rows in sizes.items() if rows is not None and rows >= 0}


def _columns(session: Session, view: str, names: Sequence[str]) -> dict[Location, list[tuple[int, str, str]]]:
    dialect = session.dialect
    named = " OR ".join(_named(dialect, name) for name in names)
    found: dict[Location, list[tuple[int, str, str]]] = defaultdict(list)
    for database, schema, table, column, kind, position in session.describe(
        dialect.columns.format(view=view, named=f"({named})")
    ):
        database = database or Path(session.address.url.database or "").stem
        found[database, schema, table].append((position, column, kind or ""))
    return found


def _table(dialect: Dialect, location: Location, described: list[tuple[int, str, str]]) -> Table:
    columns: dict[str, TableColumn] = {}
    for _, physical, kind in sorted(described):
        ours = column_name(physical)
        if ours not in columns or physical == ours:
            held = holds(dialect, kind)
            is_whole = held == "number" and "int" in kind.lower()
            columns[ours] = TableColumn(ours, physical, dialect.quote(physical), held, is_whole)
    return Table(dialect, dialect.quote(*(location[2:] if dialect is SQLITE else location)), columns, location)


def holds(dialect: Dialect, declared: str) -> Holds:
    kind = re.sub(r"\s*\([\d, ]*\)", "", declared).lower().strip()
    if kind == "timestamp" and dialect.timestamp_has_zone:
        return "zoned_time"
    types = SQLITE_TYPES if dialect is SQLITE else TYPES
    return next((held for held, pattern in types if re.fullmatch(pattern, kind)), "other")


def _named(dialect: Dialect, name: str) -> str:
    """A loose fit, narrowed later: a table's own name may hold dots, and LOWER may know only ASCII."""
    parts = name.lower().split(".")
    endings = (re.sub("[^a-z0-9_]+", "%", ".".join(parts[start:])) for start in range(len(parts))[-8:])
    return "(" + " OR ".join(f"LOWER({dialect.table_name}) LIKE '{ending}'" for ending in endings) + ")"


def _spellings(dialect: Dialect, location: Location) -> list[str]:
    database, schema, table = location
    spellings = [f"{database}.{schema}.{table}", f"{schema}.{table}", table]
    return [*spellings, f"{database}.{table}"] if dialect in (DUCKDB, SQLITE) and schema == "main" else spellings


def _choose(session: Session, name: str, found: Collection[Location]) -> Location:
    spelled = [(one, spelling) for one in sorted(found) for spelling in _spellings(session.dialect, one)]
    # A name in lower case may have been folded, so its being exact proves nothing.
    exact = {one for one, spelling in spelled if spelling == name != name.lower()}
    alike = exact or {one for one, spelling in spelled if spelling.casefold() == name.casefold()}
    if len(alike) == 1:
        return alike.pop()
    if alike:
        raise ProbeFailure(f"{name} is ambiguous: it could be {' or '.join(map('.'.join, sorted(alike)))}.")
    for one, spelling in spelled:
        if "." in spelling and name.casefold().endswith(f".{spelling.casefold()}"):
            instance = f"{session.address.policy.instance}.{name[: -len(spelling)]}".strip(".")
            raise ProbeFailure(
                f"{name} may be in another database: {session.name} has only {'.'.join(one)}. "
                f"If they are one table, set `instance: {instance}` for this warehouse."
            )
    raise ProbeFailure(f"{session.name} has no table {name} that this login can read.")

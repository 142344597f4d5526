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

# Database, schema and table.
Location = tuple[str, str, str]

TYPE_PATTERNS: tuple[tuple[Holds, str], ...] = (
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
SQLITE_TYPE_PATTERNS: tuple[tuple[Holds, str], ...] = (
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
    table = find_tables(session, [name])[name]
    if isinstance(table, ProbeFailure):
        raise table
    return table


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
    for view, names_in_view in by_view.items():
        columns = _read_columns(session, view, names_in_view) if view else {}
        for name in names_in_view:
            try:
                location = _choose_location(session, name, columns)
                tables[name] = _make_table(session.dialect, location, columns[location])
            except ProbeFailure as failure:
                tables[name] = failure
    return tables


def table_sizes(session: Session, tables: Sequence[Table]) -> dict[str, int]:
    """The warehouse's own estimates of rows, by quoted name, rounded so that they rarely change."""
    dialect = session.dialect
    if not dialect.sizes or not tables:
        return {}
    named = " OR ".join(_name_filter(dialect, table.location[2]) for table in tables)
    estimates = {
        (schema, name): rows for schema, name, rows in session.describe(dialect.sizes.format(named=f"({named})"))
    }
    sizes = {table.quoted: estimates.get(table.location[1:]) for table in tables}
    # Postgres says -1 of a table that it has not analysed yet.
    return {quoted: int(float(f"{rows:.1g}")) for quoted, rows in sizes.items() if rows is not None and rows >= 0}


def _read_columns(session: Session, view: str, names: Sequence[str]) -> dict[Location, list[tuple[int, str, str]]]:
    dialect = session.dialect
    named = " OR ".join(_name_filter(dialect, name) for name in names)
    columns: dict[Location, list[tuple[int, str, str]]] = defaultdict(list)
    for database, schema, table, column, kind, position in session.describe(
        dialect.columns.format(view=view, named=f"({named})")
    ):
        database = database or Path(session.address.url.database or "").stem
        columns[database, schema, table].append((position, column, kind or ""))
    return columns


def _make_table(dialect: Dialect, location: Location, described: list[tuple[int, str, str]]) -> Table:
    columns: dict[str, TableColumn] = {}
    for _, physical, kind in sorted(described):
        name = column_name(physical)
        if name not in columns or physical == name:
            held = holds(dialect, kind)
            is_whole = held == "number" and "int" in kind.lower()
            columns[name] = TableColumn(name, physical, dialect.quote(physical), held, is_whole)
    return Table(dialect, dialect.quote(*(location[2:] if dialect is SQLITE else location)), columns, location)


def holds(dialect: Dialect, declared: str) -> Holds:
    kind = re.sub(r"\s*\([\d, ]*\)", "", declared).lower().strip()
    if kind == "timestamp" and dialect.timestamp_has_zone:
        return "zoned_time"
    types = SQLITE_TYPE_PATTERNS if dialect is SQLITE else TYPE_PATTERNS
    return next((held for held, pattern in types if re.fullmatch(pattern, kind)), "other")


def _name_filter(dialect: Dialect, name: str) -> str:
    """SQL that matches the name loosely, because a table's name may hold dots, and LOWER may handle only ASCII."""
    parts = name.lower().split(".")
    endings = (re.sub("[^a-z0-9_]+", "%", ".".join(parts[start:])) for start in range(len(parts))[-8:])
    return "(" + " OR ".join(f"LOWER({dialect.table_name}) LIKE '{ending}'" for ending in endings) + ")"


def _spellings(dialect: Dialect, location: Location) -> list[str]:
    database, schema, table = location
    spellings = [f"{database}.{schema}.{table}", f"{schema}.{table}", table]
    return [*spellings, f"{database}.{table}"] if dialect in (DUCKDB, SQLITE) and schema == "main" else spellings


def _choose_location(session: Session, name: str, locations: Collection[Location]) -> Location:
    """The one table that the name means. Raises ProbeFailure if there are none or several."""
    spellings = [
        (location, spelling) for location in sorted(locations) for spelling in _spellings(session.dialect, location)
    ]
    matches = _matching_locations(name, spellings)
    if len(matches) == 1:
        return matches.pop()
    if matches:
        raise ProbeFailure(f"{name} is ambiguous: it could be {' or '.join(map('.'.join, sorted(matches)))}.")
    for location, spelling in spellings:
        if "." in spelling and name.casefold().endswith(f".{spelling.casefold()}"):
            instance = f"{session.address.policy.instance}.{name[: -len(spelling)]}".strip(".")
            raise ProbeFailure(
                f"{name} may be in another database: {session.name} has only {'.'.join(location)}. "
                f"If they are one table, set `instance: {instance}` for this warehouse."
            )
    raise ProbeFailure(f"{session.name} has no table {name} that this login can read.")


def _matching_locations(name: str, spellings: list[tuple[Location, str]]) -> set[Location]:
    # A name in lower case may have been folded by DataHub, so only a name with capitals is matched exactly.
    if name != name.lower():
        exact = {location for location, spelling in spellings if spelling == name}
        if exact:
            return exact
    return {location for location, spelling in spellings if spelling.casefold() == name.casefold()}

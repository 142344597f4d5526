"""Turning what a recall knows of a fault into a Scope: the columns and days that a restore works with."""

import re
from collections.abc import Sequence
from pathlib import Path

from incidents.recovery.plans.damage import Damage
from lineage.core.urns import column_name
from lineage.gateways.backups.scopes import Scope
from lineage.gateways.backups.store import BackupError
from lineage.gateways.backups.table import OpenTable, unquoted_name
from lineage.sql.names import BIRTH, LOAD_RANK, TIME_NAME, is_key_name, names_table, time_rank, words_of

# Rows may be dated by a parent table, as order lines are by their orders. Their own time columns then say nothing.
DATED_BY_PARENT = re.compile(r"\bparent_time\b|(?<!NOT )\bIN\s*\(\s*SELECT\b")


def scope_for(table: OpenTable, rows: Path, damage: Damage, key_names: Sequence[str], time_column: str) -> Scope:
    """`rows` is a snapshot's file. `key_names` and `time_column` come from the policy file, and may be empty."""
    stored = _stored_columns(table)
    bad_columns = [stored[name] for name in map(column_name, damage.columns) if name in stored]
    table_key = _resolve_columns(table, key_names) or table.primary_key() or _guess_key(table, rows)
    key = _pairing_key(table, damage, bad_columns, table_key, is_configured=bool(key_names))
    # Without a key, rows are told apart by their day.
    dated_by = dating_column(table, damage, time_column) if damage.days or not key else ""
    return Scope(
        fault=damage.fault,
        key=key,
        compared=_columns_to_compare(stored, damage, bad_columns),
        days=_usable_days(damage, dated_by),
        time_column=dated_by,
        segment=_segment_of(stored, damage),
        vanished=damage.fault == "values" and not bad_columns,
        symptom=damage.symptom if bad_columns else "changed",
        replaces=damage.replaces,
        new_ids=_reassigned_ids(damage, table_key, key),
        has_row_ids=_has_row_ids(table_key, key),
    )


def _stored_columns(table: OpenTable) -> dict[str, str]:
    """The table's own spelling of each column, by its normalized name."""
    return {column_name(name): name for name in table.stored_columns}


def _pairing_key(
    table: OpenTable, damage: Damage, bad_columns: Sequence[str], table_key: tuple[str, ...], *, is_configured: bool
) -> tuple[str, ...]:
    """The columns that pair a row with its saved version: the policy's key, else the finding's, else the table's."""
    key = table_key if is_configured or not damage.key else _resolve_columns(table, damage.key)
    # A key with bad values pairs nothing, so rows are then paired by their other columns.
    if damage.fault == "values" and set(key) & set(bad_columns):
        return ()
    return key


def _columns_to_compare(stored: dict[str, str], damage: Damage, bad_columns: Sequence[str]) -> tuple[str, ...]:
    if damage.fault == "values" and bad_columns:
        return tuple(bad_columns)
    # A row that is loaded again differs only in its load time.
    without_load_times = tuple(name for name in stored.values() if time_rank(name) != LOAD_RANK)
    return without_load_times or tuple(stored.values())


def _usable_days(damage: Damage, dated_by: str) -> tuple[str, ...]:
    """The fault's days, if a column of this table can select their rows."""
    return damage.days if dated_by and not DATED_BY_PARENT.search(damage.rows_sql) else ()


def _segment_of(stored: dict[str, str], damage: Damage) -> dict[str, str]:
    return {stored[column_name(name)]: value for name, value in damage.segment.items() if column_name(name) in stored}


def _reassigned_ids(damage: Damage, table_key: tuple[str, ...], key: tuple[str, ...]) -> tuple[str, ...]:
    """Duplicates that were found by their content, and not by the table's key, were loaded again under new ids."""
    return table_key if damage.fault == "duplicates" and set(table_key).isdisjoint(key) else ()


def _has_row_ids(table_key: tuple[str, ...], key: tuple[str, ...]) -> bool:
    return bool(table_key) or (len(key) == 1 and is_key_name(key[0].lower()))


def _resolve_columns(table: OpenTable, names: Sequence[str]) -> tuple[str, ...]:
    stored = _stored_columns(table)
    if unknown := [name for name in names if column_name(name) not in stored]:
        raise BackupError(f"{unquoted_name(table.quoted)} stores no column {unknown[0]}.")
    return tuple(stored[column_name(name)] for name in names)


def _guess_key(table: OpenTable, rows: Path) -> tuple[str, ...]:
    """A column that is named like the table's id, or else comes first, and is unique in the snapshot."""
    table_name = unquoted_name(table.quoted).rpartition(".")[2].lower()
    for position, name in enumerate(table.stored_columns):
        if is_key_name(name.lower()) and (position == 0 or names_table(name.lower(), table_name)):
            ids = [values[0] for _, values in table.values([name], rows)]
            if None not in ids and len(set(ids)) == len(ids):
                return (name,)
    return ()


def dating_column(table: OpenTable, damage: Damage, configured: str) -> str:
    """The column that dates the rows. Unless one is configured, it prefers one that the finding's query names."""
    if configured:
        return _resolve_columns(table, [configured])[0]
    candidates = []
    for name, kind in table.columns:
        words = words_of(name)
        is_typed = kind.lower().startswith(("date", "timestamp"))
        if name in table.stored_columns and (is_typed or TIME_NAME.search(words)) and not BIRTH.search(words):
            is_named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", damage.rows_sql, re.IGNORECASE) is not None
            candidates.append(((not is_named, time_rank(name), not is_typed), name))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else ""

"""What a recall knows of the bad rows, for the steps that repair only those."""

from collections.abc import Sequence

from msgspec import Struct

from lineage.core.kinds import Kind
from lineage.core.times import parse_time
from lineage.diagnosis.faults import affected_column, faults_of
from lineage.diagnosis.result import Cause
from lineage.gateways.backups.scopes import Fault, SymptomKind
from lineage.investigation.result import Finding

# These faults say that rows are missing, not that any existing row is wrong.
ABSENT_ROW_KINDS = (Kind.MISSING_ROWS, Kind.FRESHNESS, Kind.JOB_FAILED, Kind.VOLUME)
# These faults reach every reader of the table, but only one of its columns is wrong.
SINGLE_COLUMN_KINDS = (Kind.TIME_SHIFT, Kind.JOIN_MISMATCH)
SYMPTOMS: dict[Kind, SymptomKind] = {
    Kind.NULL_RATE: "null",
    Kind.NEW_VALUE: "new_value",
    Kind.JOIN_MISMATCH: "new_value",
}


class Damage(Struct, frozen=True, kw_only=True):
    """What one cause did to one table."""

    fault: Fault = "values"
    # Empty when any column may be bad.
    columns: tuple[str, ...] = ()
    symptom: SymptomKind = "changed"
    # These five are as in an investigation's `Finding`.
    days: tuple[str, ...] = ()
    segment: dict[str, str] = {}
    key: tuple[str, ...] = ()
    replaces: dict[str, str] = {}
    rows_sql: str = ""
    # When the bad rows had certainly been loaded. None if a person has said when the table was last good.
    loaded_by: int | None = None
    # The cause's own last good observation, if that still stands. Another cause may have made the recall's earlier.
    last_good: int | None = None


def damage_by_asset(causes: Sequence[Cause], loaded_by: int | None) -> dict[str, list[Damage]]:
    damage: dict[str, list[Damage]] = {}
    for cause in causes:
        damage.setdefault(cause.asset, []).append(_damage_of(cause, loaded_by))
    return damage


def _damage_of(cause: Cause, loaded_by: int | None) -> Damage:
    column = cause.column if cause.kind in SINGLE_COLUMN_KINDS else affected_column(cause)
    finding = cause.finding or Finding(summary="")
    return Damage(
        fault=_fault_of(cause),
        columns=(column,) if column else (),
        symptom=SYMPTOMS.get(cause.kind, "changed"),
        days=finding.days,
        segment=finding.segment,
        key=finding.key,
        replaces=finding.replaces,
        rows_sql=finding.rows_sql,
        loaded_by=loaded_by,
        last_good=parse_time(cause.last_good) if cause.last_good and loaded_by else None,
    )


def _fault_of(cause: Cause) -> Fault:
    if Kind.DUPLICATES in faults_of(cause):
        return "duplicates"
    return "missing" if cause.kind in ABSENT_ROW_KINDS else "values"

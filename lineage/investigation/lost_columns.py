"""A column that a model's SQL reads and that its source no longer has."""

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.pipeline import LostColumn
from lineage.investigation.result import Finding
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.wording import listed, short_name, table_name


def lost_column_suspects(case: Case) -> list[Suspect]:
    readers: dict[tuple[str, str], list[LostColumn]] = {}
    for lost in case.pipeline.lost_columns:
        if lost.reader in case.pipeline.above(case.number.step.asset):
            readers.setdefault((lost.table, lost.column), []).append(lost)
    return [_suspect(case, same) for same in readers.values()]


def _suspect(case: Case, same: list[LostColumn]) -> Suspect:
    lost = same[0]
    name = table_name(lost.table)
    models = listed([short_name(one.reader) for one in same])
    query = f"SELECT * FROM {case.queries.table(case.pipeline.steps[lost.table])} LIMIT 0"
    if lost.renamed_to:
        summary = f"{name} has renamed {lost.column} to {lost.renamed_to}, so the SQL of {models} no longer runs."
        advice = f"Have {models} select {lost.renamed_to} under the old name, and build again."
    else:
        summary = f"{name} no longer has the column {lost.column}, so the SQL of {models} no longer runs."
        advice = f"Ask the owners of {name} what became of {lost.column}, have {models} follow, and build again."
    return Suspect(
        asset=lost.table,
        kind=Kind.SCHEMA_CHANGE,
        column=lost.column,
        finding=Finding(
            summary=summary,
            rows_sql=query,
            advice=advice,
            defeats=tuple(one.reader for one in same),
            renamed_to=lost.renamed_to,
        ),
        observed=f"no column {lost.column}",
        expected=f"a column {lost.column}",
        reproduce=query,
        strength=Strength.PLAIN,
        undo=None,
    )

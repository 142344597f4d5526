"""Blames a source for dropping or renaming a column that a model's SQL still reads."""

from dataclasses import replace

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.model_sql.pipeline import LostColumn
from lineage.investigation.result import Finding
from lineage.investigation.suspects import LATE_DATA_KINDS, Strength, Suspect
from lineage.investigation.verdict.judge import Judge
from lineage.investigation.wording import format_list, short_name, table_name


def blame_lost_columns(judge: Judge) -> None:
    """A model that cannot be built goes stale, so stale models downstream are cleared as consequences."""
    for suspect in _find_lost_columns(judge.case):
        stale = _stale_models_below(judge, suspect)
        if not stale:
            judge.guilty[replace(suspect, strength=Strength.LIKELY)] = None
            continue
        # The lost column takes over the effect that was measured for the first of them.
        proof = judge.guilty[stale[0]]
        cause = replace(suspect, undo=stale[0].undo, days=stale[0].days)
        for model in stale:
            del judge.guilty[model]
            judge.clear_as_consequence(model, cause)
        judge.guilty[cause] = replace(proof, suspect=cause) if proof else None


def _stale_models_below(judge: Judge, lost_column: Suspect) -> list[Suspect]:
    readers = set(lost_column.finding.defeats)
    stale = [suspect for suspect in judge.guilty if suspect.kind in LATE_DATA_KINDS]
    return [suspect for suspect in stale if readers.intersection(judge.case.pipeline.above(suspect.asset))]


def _find_lost_columns(case: Case) -> list[Suspect]:
    by_column: dict[tuple[str, str], list[LostColumn]] = {}
    for lost in case.pipeline.lost_columns:
        if lost.reader in case.pipeline.above(case.number.step.asset):
            by_column.setdefault((lost.table, lost.column), []).append(lost)
    return [_lost_column_suspect(case, reads) for reads in by_column.values()]


def _lost_column_suspect(case: Case, reads: list[LostColumn]) -> Suspect:
    lost = reads[0]
    name = table_name(lost.table)
    models = format_list([short_name(read.reader) for read in reads])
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
            defeats=tuple(read.reader for read in reads),
            renamed_to=lost.renamed_to,
        ),
        observed=f"no column {lost.column}",
        expected=f"a column {lost.column}",
        reproduce=query,
        strength=Strength.PLAIN,
        undo=None,
    )

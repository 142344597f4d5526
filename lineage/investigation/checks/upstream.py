"""Traces a cause further upstream, through tables whose SQL was not followed, such as dbt snapshots.

Such a table may only have inherited the fault, so its inputs are checked for the same one.
"""

from dataclasses import replace

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.checks.search import check_sources
from lineage.investigation.model_sql.steps import Step
from lineage.investigation.result import Tally
from lineage.investigation.sources.figures import read_figures
from lineage.investigation.sources.source import source_of
from lineage.investigation.suspects import LATE_DATA_KINDS, Strength, Suspect
from lineage.investigation.wording import table_name

MAX_HOPS = 5
# Without column lineage, this many of an input's columns are checked.
MAX_COLUMNS_GUESSED = 30


def trace_upstream(case: Case, suspect: Suspect, hops: int = 0) -> Suspect:
    """The same fault in the furthest table that has it. That may be the suspect's own."""
    pipeline = case.pipeline
    step = pipeline.steps.get(suspect.asset)
    if step is None:
        return suspect
    inputs = _input_steps(case, suspect.asset)
    if not inputs:
        return _with_own_tallies(case, step, suspect)
    # Above a table that was not followed, no model has been examined, even if its SQL is known.
    was_examined = step.query is not None and hops == 0
    if was_examined or suspect.kind == Kind.NOT_REBUILT or hops > MAX_HOPS:
        return suspect
    if suspect.asset in pipeline.snapshots:
        return _trace_through_snapshot(case, suspect)
    inherited = _find_in_inputs(case, inputs, suspect)
    return trace_upstream(case, inherited, hops + 1) if inherited else suspect


def _input_steps(case: Case, urn: str) -> list[Step]:
    steps = case.pipeline.steps
    return [steps[source] for source in case.graph.inputs(urn) if source in steps]


def _with_own_tallies(case: Case, source: Step, suspect: Suspect) -> Suspect:
    """If a join found a source's missing rows through a snapshot, its tallies are replaced by the source's own."""
    pipeline = case.pipeline
    feeds_a_snapshot = any(suspect.asset in pipeline.above(urn)[1:] for urn in pipeline.snapshots)
    if feeds_a_snapshot and suspect.finding.defeats and suspect.kind in LATE_DATA_KINDS:
        return suspect.with_finding(tallies=_tallies_in(case, source, suspect))
    return suspect


def _find_in_inputs(case: Case, inputs: list[Step], suspect: Suspect) -> Suspect | None:
    if not suspect.days:
        return None
    for step in inputs:
        for upstream in _check_as_source(case, step, suspect):
            if _is_same_fault(upstream, suspect):
                return _relocate(suspect, step.asset, upstream)
    return None


def _is_same_fault(upstream: Suspect, downstream: Suspect) -> bool:
    if len(set(upstream.days) & set(downstream.days)) < len(downstream.days) / 2:
        return False
    if upstream.kind == downstream.kind or {upstream.kind, downstream.kind} <= {Kind.MISSING_ROWS, Kind.FRESHNESS}:
        return True
    # Any obvious fault can become a wrong total, as duplicate rows do.
    return downstream.is_of_an_amount and upstream.strength == Strength.PLAIN


def _trace_through_snapshot(case: Case, suspect: Suspect) -> Suspect:
    """A snapshot changes no values, so its faults come from its source. Only duplicates may be its own."""
    sources = [urn for urn in case.pipeline.above(suspect.asset) if not case.graph.inputs(urn)]
    if len(sources) != 1:
        return suspect
    [urn] = sources
    source = case.pipeline.steps.get(urn)
    if suspect.kind == Kind.DUPLICATES:
        duplicates = _find_duplicates(case, source, suspect) if source else None
        return _relocate(suspect, urn, duplicates) if duplicates else suspect
    return _relocate(suspect, urn, suspect).with_finding(
        summary=f"{suspect.finding.summary} It copies {table_name(urn)}, so the fault comes from there.",
        tallies=_tallies_in(case, source, suspect) if source else (),
    )


def _find_duplicates(case: Case, source: Step, suspect: Suspect) -> Suspect | None:
    for upstream in _check_as_source(case, source, suspect, is_looked_up=True):
        if upstream.kind == Kind.DUPLICATES and upstream.strength > Strength.STANDING:
            return upstream
    return None


def _tallies_in(case: Case, source: Step, suspect: Suspect) -> tuple[Tally, ...]:
    """A recall repairs the source first, and tallies that read the snapshot would say nothing about that."""
    for upstream in _check_as_source(case, source, suspect):
        is_same_kind = upstream.kind == suspect.kind or {upstream.kind, suspect.kind} <= set(LATE_DATA_KINDS)
        if is_same_kind and upstream.strength > Strength.STANDING:
            return upstream.finding.tallies
    return ()


def _check_as_source(case: Case, step: Step, suspect: Suspect, *, is_looked_up: bool = False) -> list[Suspect]:
    """Runs the checks for sources on the step's table. Any SQL that it has is ignored."""
    if step.table is None:
        return []
    columns = _columns_feeding(case, step, suspect)
    table = Step(step.name, step.asset, [column.name for column in step.table.columns], table=step.table)
    figures = read_figures(source_of(case, table, columns, set(), is_looked_up=is_looked_up))
    # The checks add notes, which are not about the number, and are discarded.
    notes = list(case.notes)
    suspects = check_sources([figures], []) if figures else []
    case.notes = notes
    return suspects


def _columns_feeding(case: Case, step: Step, suspect: Suspect) -> list[str]:
    """The step's columns that the suspect's column may come from."""
    pairs = case.graph.column_pairs(step.asset, suspect.asset)
    wanted = {suspect.column, *(source for source, target in pairs if target == suspect.column)}
    stored = list(filter(step.stored, step.real_columns))
    columns = [column for column in stored if column in wanted]
    return columns if columns or pairs else stored[:MAX_COLUMNS_GUESSED]


def _relocate(downstream: Suspect, asset: str, upstream: Suspect) -> Suspect:
    """The upstream finding, with the days and the undo that were measured downstream."""
    strength = min(downstream.strength, Strength.LIKELY)
    return replace(upstream, asset=asset, undo=downstream.undo, days=downstream.days, strength=strength)

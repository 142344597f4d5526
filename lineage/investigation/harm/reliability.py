"""An undo was built to explain one number. This module drops its effects on other tables that would mislead."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import expressions_behind
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.series.measures import Measure
from lineage.investigation.suspects import Suspect, Undo
from lineage.investigation.verdict.proof import Proof

RANKS = (exp.Rank, exp.DenseRank, exp.RowNumber, exp.Ntile)


def keep_reliable(case: Case, suspect: Suspect, undo: Undo, proofs: Sequence[Proof]) -> list[Proof]:
    kept = [proof for proof in proofs if _is_reliable(case, suspect, undo, proof.measure)]
    if not suspect.days:
        return kept
    if suspect.kind == Kind.TIME_SHIFT and not undo.is_reversed:
        return list(map(_without_the_ends, kept))
    if undo.is_reversed and case.pipeline.is_incremental(suspect.asset):
        return list(map(_on_its_days, kept))
    return kept


def _is_reliable(case: Case, suspect: Suspect, undo: Undo, measure: Measure) -> bool:
    if measure.is_test or _is_a_rank(case, measure):
        return False
    # Unmatched keys are imitated with nulls, which join the same way but are counted and grouped differently.
    uses_null_keys = suspect.kind == Kind.JOIN_MISMATCH and undo.repeated_earlier is not None
    return measure.is_amount or not uses_null_keys


def _is_a_rank(case: Case, measure: Measure) -> bool:
    """The total of a rank depends only on the number of rows, and exaggerates any change in that."""
    if not measure.column or not measure.is_amount:
        return False
    return any(expression.find(*RANKS) for expression in expressions_behind(Use(case.number.step, measure.column)))


def _without_the_ends(proof: Proof) -> Proof:
    """Where a shift begins or ends, shifted rows lie among correct ones, and the undo moves both."""
    days = proof.suspect.days
    ends = (days[0] - 1, days[0], days[-1], days[-1] + 1)
    return replace(proof, delta={day: value for day, value in proof.delta.items() if day not in ends})


def _on_its_days(proof: Proof) -> Proof:
    """On its other days, an incremental model differs from its SQL as it always does."""
    delta = {day: value for day, value in proof.delta.items() if day in proof.suspect.days}
    return replace(proof, delta=delta) if delta else proof

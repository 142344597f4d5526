"""Measures how wrong one held table is, by comparing it with what it would be with each cause undone in SQL."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from lineage.core.kinds import Kind
from lineage.core.times import iso
from lineage.investigation.asker import Ask, Asker
from lineage.investigation.case import Case
from lineage.investigation.case_setup import CannotOpen, Opened, open_number
from lineage.investigation.harm.description import query_for, summary_of
from lineage.investigation.harm.reach import why_out_of_reach
from lineage.investigation.harm.reliability import keep_reliable
from lineage.investigation.harm.result import Harm, unmeasured
from lineage.investigation.harm.shortfalls import Shortfall, shortfall_of, worst_of
from lineage.investigation.model_sql.origins import upstream_columns
from lineage.investigation.model_sql.pipeline import Pipeline
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.series.days import OLD, Series, iso_day, real_days
from lineage.investigation.series.measures import ROW_COUNT, Measure, why_only_counted
from lineage.investigation.suspects import Suspect, Undo
from lineage.investigation.verdict.proof import Proof, Prover
from lineage.investigation.verdict.symptom import rounded
from lineage.investigation.wording import table_name
from lineage.signals.policy import DiagnosisPolicy

# The cause is already proven, so an effect is reported even if it would be too small to blame the cause for.
MIN_REPORTED_EFFECT = 0.001
NO_DIFFERENCE = "Its row count and totals show no difference. Other values may still be wrong."
NOT_YET = "Its row count and totals show no difference yet. Its next full build would bring the fault in."


class CannotMeasure(Exception):
    """The message is the reason, in whole sentences."""


def measure_table(
    pipeline: Pipeline, policy: DiagnosisPolicy, urn: str, causes: Mapping[str, Suspect | None], ask: Ask
) -> Harm:
    """`causes` has all the recall's causes by asset, with None for one that cannot be undone."""
    above = pipeline.above(urn)
    its_causes = {cause: suspect for cause, suspect in causes.items() if cause in above}
    asker = Asker(ask, "harm")
    try:
        # Checked before any query is spent, and again once the warehouse has shown which SQL it refuses.
        _undoable_suspects(pipeline, urn, its_causes)
        opened = open_number(pipeline, _with_lower_threshold(policy), (urn, None), asker, {}, {})
        suspects = _undoable_suspects(pipeline, urn, its_causes)
        _require_all_days(opened)
        prover = Prover(opened.case, opened.stored, opened.baseline)
        proofs = [proof for suspect in suspects for proof in _reliable_proofs(prover, suspect)]
        return _summarize_harm(opened, suspects, proofs)
    except (CannotOpen, CannotMeasure) as refusal:
        reason = asker.gaps[-1].reason if asker.gaps else str(refusal)
        return unmeasured(reason, pipeline.graph.snapshot.at)


def _with_lower_threshold(policy: DiagnosisPolicy) -> DiagnosisPolicy:
    investigation = msgspec.structs.replace(policy.signals.investigation, min_effect=MIN_REPORTED_EFFECT)
    signals = msgspec.structs.replace(policy.signals, investigation=investigation)
    return msgspec.structs.replace(policy, signals=signals)


def _undoable_suspects(pipeline: Pipeline, urn: str, causes: Mapping[str, Suspect | None]) -> list[Suspect]:
    """Raises CannotMeasure unless all can be undone, since the effect of some would be taken for the whole harm."""
    step = pipeline.steps.get(urn)
    if step is None:
        raise CannotMeasure(pipeline.problems.get(urn) or "Its table was not found.")
    if not causes:
        raise CannotMeasure("No lineage leads to it from the cause.")
    suspects = []
    for cause, suspect in causes.items():
        if suspect is None:
            raise CannotMeasure(f"The fault in {table_name(cause)} cannot be undone in SQL.")
        if reason := why_out_of_reach(pipeline, step, cause, _undo(suspect).variant):
            raise CannotMeasure(reason)
        suspects.append(replace(suspect, least_effect=0.0))
    return suspects


def _undo(suspect: Suspect) -> Undo:
    assert suspect.undo is not None
    return suspect.undo


def _require_all_days(opened: Opened) -> None:
    """Compiled SQL may have the dates of one run in it, and then gives only the newest days."""
    stored = real_days(opened.stored.series.get(ROW_COUNT, {}))
    older = stored[: len(stored) // 2]
    if len(older) > 1 and not any(opened.baseline.series[ROW_COUNT].get(day) for day in older):
        raise CannotMeasure("The SQL on record gives only its newest rows.")


def _reliable_proofs(prover: Prover, suspect: Suspect) -> list[Proof]:
    undo = _undo(suspect)
    proofs = prover.proofs(suspect, undo)
    if proofs is None:
        raise CannotMeasure("The warehouse did not answer.")
    return keep_reliable(prover.case, suspect, undo, proofs)


def _summarize_harm(opened: Opened, suspects: Sequence[Suspect], proofs: Sequence[Proof]) -> Harm:
    case = opened.case
    stored = opened.stored.series
    deltas = _sum_effects(case.number.measures, proofs)
    shortfalls = _find_shortfalls(opened, deltas)
    if not shortfalls:
        return _no_difference(case, suspects, proofs)
    worst = worst_of(shortfalls)
    undos = [_undo(proof.suspect) for proof in proofs if proof.measure == worst.measure and proof.delta]
    # Each cause is undone alone, so the sum of two effects is not exact.
    is_exact = len(undos) == 1 and undos[0].is_exact
    all_days = real_days({*stored[worst.measure], *deltas[worst.measure]})
    return Harm(
        state="wrong",
        summary=summary_of(worst, all_days, is_exact=is_exact, has_older=OLD in deltas[worst.measure]),
        at=iso(case.period.at),
        measure=worst.measure.label,
        column=worst.measure.column,
        direction="high" if worst.observed > worst.without else "low",
        share=rounded(worst.share),
        observed=rounded(worst.observed),
        without=rounded(worst.without),
        days=tuple(map(iso_day, worst.days)),
        method="undone" if is_exact else "estimated",
        reproduce=";\n\n".join(query_for(case.number, worst, undo) for undo in undos),
    )


def _sum_effects(measures: Sequence[Measure], proofs: Sequence[Proof]) -> dict[Measure, Series]:
    deltas: dict[Measure, Series] = {measure: defaultdict(float) for measure in measures}
    for proof in proofs:
        for day, value in proof.delta.items():
            deltas[proof.measure][day] += value
    return deltas


def _find_shortfalls(opened: Opened, deltas: Mapping[Measure, Series]) -> list[Shortfall]:
    today = opened.case.period.today
    shortfalls = []
    for measure, delta in deltas.items():
        if delta and (shortfall := shortfall_of(measure, opened.stored.series[measure], delta, today)):
            shortfalls.append(shortfall)
    return shortfalls


def _no_difference(case: Case, suspects: Sequence[Suspect], proofs: Sequence[Proof]) -> Harm:
    """If there are `proofs`, they are of effects that the next build would bring in."""
    if not all(_undo(suspect).is_exact for suspect in suspects):
        raise CannotMeasure("The fault can only be estimated, and the estimate shows nothing here.")
    step = case.number.step
    if any(_has_the_fault_itself(step, suspect) for suspect in suspects):
        raise CannotMeasure("The fault is in values that its row count and totals do not show.")
    for column in step.real_columns:
        # An amount that was only counted may be wrong by any share.
        if reason := why_only_counted(case.graph, step, column):
            raise CannotMeasure(f"Its row count shows no difference, but {reason}")
    summary = NOT_YET if proofs else NO_DIFFERENCE
    return Harm(state="no_difference", summary=summary, at=iso(case.period.at), method="undone")


def _has_the_fault_itself(step: Step, suspect: Suspect) -> bool:
    """Whether the table is the cause, or has a column that copies the renamed category value."""
    if step.asset == suspect.asset:
        return True
    uses = (use for column in step.columns for use in upstream_columns(Use(step, column)))
    is_passed_on = any((use.step.asset, use.column) == (suspect.asset, suspect.column) for use in uses)
    return suspect.kind == Kind.NEW_VALUE and is_passed_on

"""Turns the judged suspects into an Outcome: the causes, what is left in doubt, and what could not be checked."""

from collections.abc import Iterator, Mapping, Sequence

from lineage.core.asset_rules import rule_for
from lineage.core.snapshot import Gap
from lineage.core.urns import name_of
from lineage.investigation.case import Case
from lineage.investigation.checks.search import Search
from lineage.investigation.checks.upstream import trace_upstream
from lineage.investigation.outcome import Cleared, Doubt, Outcome
from lineage.investigation.repairs.required_tallies import with_all_tallies
from lineage.investigation.series.days import real_days
from lineage.investigation.suspects import Note, Suspect
from lineage.investigation.verdict.coverage import add_coverage
from lineage.investigation.verdict.findings import culprit_of, effect_of, evidence_of_health
from lineage.investigation.verdict.judge import Judge
from lineage.investigation.verdict.symptom import RECENT_DAYS, Move, move_on_days
from lineage.investigation.wording import as_clause

CLOSE_GAPS = "Close the gaps listed under coverage, then diagnose again."
MAX_LISTED = 5
# Real business does not explain a day that is more than this many times its usual size.
MAX_BUSINESS_RATIO = 10


def conclude(judge: Judge, search: Search, traced: Mapping[str, Suspect], outcome: Outcome) -> None:
    """Fills in `outcome`. `traced` is where each failed test led, by the asset that the test is on."""
    case = judge.case
    move = judge.complaint or _move_of_main_cause(judge, search) or judge.move
    _add_causes(judge, search, move, outcome)
    outcome.pipeline = case.pipeline
    for suspect, clearance in judge.cleared.items():
        outcome.cleared.append(Cleared(culprit_of(case, suspect, None), clearance.reason, clearance.on_path))
    outcome.traced = {asset: culprit_of(case, suspect, None) for asset, suspect in traced.items()}
    outcome.notes = _select_notes(case, move)
    if move:
        _add_symptom(judge, move, outcome)
    add_coverage(case, search, outcome)
    outcome.doubts += _find_doubts(judge, move, outcome)
    _add_evidence_of_health(judge, move, outcome)


def _move_of_main_cause(judge: Judge, search: Search) -> Move | None:
    """The main cause's days against their usual size, if the number really moved on them."""
    proof = next(iter(judge.chosen().values()), None)
    if proof is None or proof.measure.is_test:
        return None
    stored = judge.prover.stored
    days = set(real_days(proof.delta)) - search.unsettled_days
    has_moved_already = False
    if judge.move and judge.move.measure == proof.measure:
        has_moved_already = True
        days.update(judge.move.days)
    move = move_on_days(judge.case, proof.measure, stored.series[proof.measure], sorted(days))
    if move is None or not move.gap:
        return None
    return move if has_moved_already or move.is_fitted_by(proof, stored, closely=True) else None


def _add_causes(judge: Judge, search: Search, move: Move | None, outcome: Outcome) -> None:
    case = judge.case
    for suspect, proof in judge.chosen().items():
        effect = effect_of(case, proof, judge.prover.stored, move) if proof else None
        first_day = next(iter(real_days(proof.delta)), None) if proof else None
        others = [other for other in judge.guilty if other is not suspect]
        origin = with_all_tallies(trace_upstream(case, suspect), others, search.figures.values())
        culprit = culprit_of(case, origin, effect, first_day)
        outcome.causes.append(culprit)
        if proof:
            outcome.measured.setdefault(culprit.asset, proof.suspect)
    # Two suspects may have been traced to one asset. The one with the larger effect, which came first, is kept.
    by_asset = {cause.asset: cause for cause in reversed(outcome.causes)}
    outcome.causes = list(reversed(by_asset.values()))


def _select_notes(case: Case, move: Move | None) -> list[str]:
    """Notes about the days that moved come first. Those about other days are kept only if they are recent."""
    moved_days = set(move.days if move else ())

    def is_relevant(note: Note) -> bool:
        if not note.days or moved_days.intersection(note.days):
            return True
        return max(note.days) >= case.period.today - RECENT_DAYS

    notes = list(filter(is_relevant, case.notes))
    notes.sort(key=lambda note: (moved_days.isdisjoint(note.days), not note.is_business))
    business_days: set[int] = set()
    texts = []
    for note in notes:
        if note.is_business:
            # Sources that moved together each have a note about it, and one is enough.
            if business_days.issuperset(note.days):
                continue
            business_days.update(note.days)
        texts.append(note.text)
    return list(dict.fromkeys(texts))


def _add_symptom(judge: Judge, move: Move, outcome: Outcome) -> None:
    outcome.symptom = move.symptom(judge.explained_by_causes(move) if outcome.causes else None)
    if move.is_as_expected:
        outcome.is_explained = True
    elif move.is_complaint:
        outcome.is_explained = _does_business_explain_complaint(judge, move)
    else:
        outcome.is_explained = _do_notes_explain_move(judge.case, move)
    on_its_days = {note.text for note in judge.case.notes if set(note.days) & set(move.days)}
    outcome.reason = next((text for text in outcome.notes if text in on_its_days), "")


def _does_business_explain_complaint(judge: Judge, complaint: Move) -> bool:
    explained = judge.explained_by_business(complaint)
    if complaint.gap:
        return 0.6 <= explained / complaint.gap <= 2
    is_short = len(real_days(complaint.days)) <= RECENT_DAYS
    return is_short and explained * complaint.gap_sign > 0.05 * abs(complaint.observed)


def _do_notes_explain_move(case: Case, move: Move) -> bool:
    """Whether every day that moved is a holiday or has a note. What a note describes may affect the next day too."""
    days = real_days(move.days)
    ratio = move.observed / move.expected if move.expected else 1.0
    if not days or not 0 <= ratio <= MAX_BUSINESS_RATIO:
        return False
    is_small_move = 0.5 <= ratio <= 2
    explained_days = set(case.holidays)
    for note in case.notes:
        if is_small_move or not note.is_mild:
            explained_days.update(note.days)
            explained_days.update(day + 1 for day in note.days)
    return explained_days.issuperset(days)


def _add_evidence_of_health(judge: Judge, move: Move | None, outcome: Outcome) -> None:
    for measure in judge.case.number.value_measures[:MAX_LISTED]:
        # A measure that has moved is no evidence of health, whatever the reason.
        has_moved = move is not None and not move.is_complaint and move.measure == measure
        if not has_moved:
            outcome.evidence.append(evidence_of_health(judge.case, measure, judge.prover.stored, judge.prover.baseline))


def _find_doubts(judge: Judge, move: Move | None, outcome: Outcome) -> Iterator[Doubt]:
    """The reasons why the number cannot be called healthy, the most important first."""
    case = judge.case
    leads = tuple(f"Look at this: {suspect.finding.summary}" for suspect in judge.doubtful)[:MAX_LISTED]
    if case.asker.gaps:
        yield _doubt_about_gap(case.asker.gaps[0], leads)
    if _is_unexpectedly_empty(judge, outcome.asset):
        label = case.number.value_measures[0].label
        yield Doubt(f"{label} is zero or null throughout", ("Check that its sources have rows and values.",))
    if why := _why_unexplained(judge, move, outcome):
        yield Doubt(why, (*leads, *_steps_to_settle(outcome)))
    if judge.doubtful:
        finding = next(iter(judge.doubtful)).finding
        yield Doubt(f"this may be a fault, or business. {finding.summary.rstrip('.')}", (finding.advice, *leads[1:]))


def _doubt_about_gap(gap: Gap, leads: Sequence[str]) -> Doubt:
    return Doubt(f"in {name_of(gap.asset)}, {as_clause(gap.reason)}", (CLOSE_GAPS, *leads))


def _is_unexpectedly_empty(judge: Judge, urn: str) -> bool:
    case = judge.case
    if rule_for(case.policy.assets, case.graph.assets[urn]).may_be_empty:
        return False
    stored = judge.prover.stored.series
    return not any(any(stored[measure].values()) for measure in case.number.value_measures)


def _why_unexplained(judge: Judge, move: Move | None, outcome: Outcome) -> str:
    """Empty if there is no move or complaint left to explain."""
    for suspect, proof in judge.doubtful.items():
        # Only a real fault that does not fit the complaint is both doubtful and cleared.
        if suspect in judge.cleared:
            effect = effect_of(judge.case, proof, judge.prover.stored, None)
            return f"nothing fits the complaint as it was put, though {effect.summary} for another reason"
    if move is None or outcome.is_explained:
        return ""
    assert outcome.symptom is not None
    what = "the complaint" if move.is_complaint else "that"
    return f"{as_clause(outcome.symptom.summary)}, and nothing in its rows or SQL explains {what}"


def _steps_to_settle(outcome: Outcome) -> Iterator[str]:
    if any(text.startswith("Edits of") for text in outcome.reservations):
        yield "List the project's clone under `repositories` in the policy file, so that its commits can be tried."
    yield "Compare those days' totals with the system that the sources come from."

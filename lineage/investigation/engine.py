"""One investigation, from the number to its causes.

A model's output can be wrong in three ways: its table is not what its SQL makes of its inputs, its SQL changed, or an
input is wrong. Each is looked for, and each suspect is then measured by its effect on the number.
"""

from dataclasses import replace

from lineage.core.graph import Graph
from lineage.core.inquiry import Inquiry
from lineage.core.kinds import Kind
from lineage.core.snapshot import Gap
from lineage.investigation.asking import Ask, Asker
from lineage.investigation.case import Case
from lineage.investigation.closing import close
from lineage.investigation.days import FUTURE, real_days
from lineage.investigation.edits import edit_suspects
from lineage.investigation.failed_tests import MOST_TESTS, failed_tests, trace_test
from lineage.investigation.judging import Judge, consequence_of
from lineage.investigation.lost_columns import lost_column_suspects
from lineage.investigation.opening import CannotOpen, Opened, go_back_to_the_rows_of, open_case, reopen_without
from lineage.investigation.outcome import Doubt, Outcome
from lineage.investigation.proof import Proof, Prover, accounts_for
from lineage.investigation.recomputing import Comparison, compare, mismatch, overdue_by, rewritten_history
from lineage.investigation.searching import Search
from lineage.investigation.sources.future import future_rows
from lineage.investigation.sources.history import in_other_units
from lineage.investigation.suspects import LATENESS, Strength, Suspect
from lineage.investigation.symptom import complained_of, moved
from lineage.signals.policy import DiagnosisPolicy

Builds = dict[str, tuple[int, ...]]


def investigate(graph: Graph, policy: DiagnosisPolicy, inquiry: Inquiry, builds: Builds, ask: Ask) -> list[Outcome]:
    """`ask` is its only way to the warehouse. Given the same answers, it asks the same and concludes the same."""
    outcomes = []
    for place, subject in enumerate(inquiry.subjects):
        asker = Asker(ask, str(place))
        outcome = Outcome(asset=subject[0], column=subject[1])
        try:
            _investigate(open_case(graph, policy, inquiry, subject, builds, asker), outcome)
        except CannotOpen as failure:
            outcome.unfollowed.add(outcome.asset)
            outcome.gaps += [*asker.gaps, Gap(outcome.asset, str(failure))]
            reason = (asker.gaps[0].reason if asker.gaps else str(failure)).rstrip(".")
            outcome.doubts.append(
                Doubt(
                    f"{reason[0].lower()}{reason[1:]}", ("Close the gaps listed under coverage, then diagnose again.",)
                )
            )
        outcomes.append(outcome)
    return outcomes


def _investigate(opened: Opened, outcome: Outcome) -> None:
    case = opened.case
    prover = Prover(case, opened.stored, opened.baseline)
    search = Search(case)
    search.read_sources()
    if case.number.time_column is None and (dormant := search.dormant_source()) and dormant.time_column:
        go_back_to_the_rows_of(case, dormant.step, dormant.time_column)
        search.read_sources()
    comparisons = _recompute(case, prover, search)
    partial = [
        one.step.asset
        for one in comparisons
        if one.covers_only_a_batch and case.pipeline.is_incremental(one.step.asset)
    ]
    if partial:
        _investigate(reopen_without(opened, partial[0], "Its SQL on record gives only its newest rows."), outcome)
        return
    move = complained_of(case, opened.stored) or moved(case, opened.stored, search.unsettled_days)
    judge = Judge(case, prover, move)
    traced = _trace_tests(case, search, outcome)
    suspects = search.suspects(is_anything_wrong=judge.is_anything_unexplained())
    for factor in prover.change_of_unit():
        rescaled = [suspect for figures in search.figures.values() for suspect in in_other_units(figures, factor)]
        # Of two amounts that are multiplied, either would fit.
        suspects += rescaled if len(rescaled) == 1 else []
    judge.try_all([*edit_suspects(case, prover), *suspects, *dict.fromkeys(traced.values())])
    for comparison in comparisons:
        for suspect in mismatch(case, comparison, list(search.figures.values())):
            _try_mismatch(judge, search, comparison, suspect)
    judge.hold_to_the_complaint()
    if move and not judge.guilty and not judge.doubtful:
        search.note_shared_days(move, opened.stored.series[move.measure])
    _blame_lost_columns(judge)
    if not judge.guilty:
        changes = filter(
            None, (rewritten_history(one) for one in comparisons if case.pipeline.is_incremental(one.step.asset))
        )
        if _is_left_unexplained(judge):
            outcome.doubts += [Doubt(why, ("Look at the commits and the loads of that day.",)) for why in changes]
    close(judge, search, traced, outcome)


def _recompute(case: Case, prover: Prover, search: Search) -> list[Comparison]:
    """If the number is what the sources and the SQL make it, no model on the way needs a look."""
    models = [
        step for step in case.pipeline.steps.values() if step in case.read_set.columns and step.query and step.table
    ]
    differing = {day for measure in case.number.measures for day in prover.residual(measure)}
    is_any_overdue = any(overdue_by(case, step.asset) for step in models)
    if case.queries.windows:
        models = [step for step in models if not case.graph.assets[step.asset].is_view]
    if not differing or (differing == {case.period.today} and not is_any_overdue):
        case.queries.trusted = set() if differing else set(models) - {case.number.step}
        return []
    tables = [step for step in models if not case.graph.assets[step.asset].is_view or step is case.number.step]
    found = [compare(case, step, list(search.figures.values())) for step in tables]
    comparisons = [comparison for comparison in found if comparison]
    doubted = set(tables) - {comparison.step for comparison in comparisons if comparison.agrees}
    for step in tables:
        if (
            not any(other.asset in case.pipeline.above(step.asset) for other in doubted)
            and step is not case.number.step
        ):
            case.queries.trusted.add(step)
    return [comparison for comparison in comparisons if not comparison.agrees]


def _trace_tests(case: Case, search: Search, outcome: Outcome) -> dict[str, Suspect]:
    """By the asset that the test is on."""
    tests = failed_tests(case.graph, case.policy, [*case.pipeline.above(outcome.asset), *case.pipeline.tested])
    traced: dict[str, Suspect] = {}
    for test in tests[:MOST_TESTS]:
        if suspect := trace_test(case, test, search.figures):
            # DataHub files a test of a relationship on both its tables.
            for urn in filter(None, (test.asset, test.rule.parent)):
                traced.setdefault(urn, suspect)
    return traced


def _try_mismatch(judge: Judge, search: Search, comparison: Comparison, suspect: Suspect) -> None:
    """A model that differs from its SQL is usually a victim: it holds rows from before a fault upstream."""
    case = judge.case
    assert suspect.undo is not None
    proofs = judge.prover.proofs(suspect, suspect.undo) or []
    above = case.pipeline.above(suspect.asset)
    is_incremental = case.pipeline.is_incremental(suspect.asset)
    if is_incremental and suspect.days:
        proofs = [_on_days(proof, suspect) for proof in proofs]
    elif not suspect.days and suspect.last_good is None:
        # Not known to be overdue, it may only be waiting for its next build.
        proofs = [proof for proof in proofs if set(proof.delta) != {case.period.today}]
    # No fault upstream explains days that its SQL gives and that it lacks altogether, unless by stopping its builds.
    lacks_days = any(not comparison.stored[0].get(day) and comparison.computed[0].get(day) for day in suspect.days)
    for proof in [] if lacks_days and suspect.kind == Kind.NOT_REBUILT else proofs:
        held = {day: -value for day, value in proof.delta.items()}
        for other in judge.measured:
            if other.suspect.asset not in above or other.measure != proof.measure or other.suspect.undo == suspect.undo:
                continue
            is_same_days = len(set(suspect.days) & {*other.suspect.days, *other.potential}) > len(suspect.days) / 2
            is_by_day = is_incremental and bool(other.suspect.days) and is_same_days
            if accounts_for(other.potential, held) or is_by_day:
                if other.suspect.asset != suspect.asset:
                    judge.cleared[suspect] = (consequence_of(other.suspect), True)
                return
    # One row dated in the future stops a model that takes only rows newer than its newest.
    if is_incremental and comparison.stored[0].get(FUTURE) and suspect.kind != Kind.DUPLICATES:
        ahead = [one for one in search.figures.values() if one.rows.get(FUTURE) and one.source.asset in above]
        if ahead:
            suspect = future_rows(ahead[0], suspect)
            proofs = [replace(proof, suspect=suspect) for proof in proofs]
    judge.judge(suspect, proofs)


def _on_days(proof: Proof, suspect: Suspect) -> Proof:
    """Its other days differ as an incremental model's always do."""
    delta = {day: value for day, value in proof.delta.items() if day in suspect.days}
    return replace(proof, delta=delta, potential=delta) if delta else proof


def _is_left_unexplained(judge: Judge) -> bool:
    prover = judge.prover
    for measure in judge.case.number.measures:
        residual = prover.material(prover.residual(measure), measure)
        is_explained = any(one.measure == measure and accounts_for(one.potential, residual) for one in judge.measured)
        if real_days(residual) and not is_explained:
            return True
    return False


def _blame_lost_columns(judge: Judge) -> None:
    """What cannot be built goes stale, so the models that lag below it are its consequences."""
    case = judge.case
    for suspect in lost_column_suspects(case):
        readers = set(suspect.finding.defeats)
        below = [one for one in judge.guilty if one.kind in LATENESS and readers & set(case.pipeline.above(one.asset))]
        if not below:
            judge.guilty[replace(suspect, strength=Strength.LIKELY)] = None
            continue
        proof = judge.guilty[below[0]]
        suspect = replace(suspect, undo=below[0].undo, days=below[0].days)
        for other in below:
            del judge.guilty[other]
            judge.cleared[other] = (consequence_of(suspect), True)
        judge.guilty[suspect] = replace(proof, suspect=suspect) if proof else None

"""For a recall: repeats the investigation, to see whether each cause is gone and the number has recovered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from lineage.core.complaints import Complaint
from lineage.core.errors import AssetUnknown
from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.observations import KnownIncident
from lineage.core.snapshot import Snapshot
from lineage.core.times import DAY, LATEST, iso, parse_time
from lineage.core.urns import name_of
from lineage.core.walk import Walk
from lineage.diagnosis.faults import WHOLE_ROW_KINDS, was_investigated
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.recomputation import spoilt_by
from lineage.investigation.asker import replay_answers
from lineage.investigation.engine import investigate
from lineage.investigation.outcome import Culprit, Outcome
from lineage.investigation.repairs.recounts import Recount
from lineage.investigation.result import Effect, Tally
from lineage.investigation.wording import table_name
from lineage.proof.case import Reinvestigation, SecondLook
from lineage.signals.findings import Findings

# The share of the fault's effect by which the number must have recovered. Less is required when the effect is only an
# estimate.
MIN_RECOVERED_SHARE = 0.9
MIN_RECOVERED_SHARE_OF_ESTIMATE = 0.75
# An older fault starts to look like the normal state, so only a `Target` or a recount can still reveal it.
MAX_VISIBLE_FAULT_AGE = 14 * DAY


@dataclass(frozen=True)
class Target:
    """The number on the day that the fault changed it most: the wrong value, and the value that it should have."""

    measure: str
    column: str | None
    # None for a table without dates.
    day: str | None
    observed: float
    expected: float
    is_exact: bool

    def reading(self, outcomes: Sequence[Outcome]) -> float | None:
        """The number's value in these outcomes. None if the investigation measured a different number."""
        for symptom in (outcome.symptom for outcome in outcomes if outcome.symptom):
            if symptom.summary.casefold().startswith(self.measure.casefold()):
                return symptom.observed
        return None

    def is_met_by(self, reading: float | None) -> bool:
        min_share = MIN_RECOVERED_SHARE if self.is_exact else MIN_RECOVERED_SHARE_OF_ESTIMATE
        return reading is not None and (reading - self.observed) / (self.expected - self.observed) >= min_share

    def is_near(self, reading: float | None) -> bool:
        """Whether the target is met, and not overshot by more than half of the fault's effect."""
        if reading is None or not self.is_met_by(reading):
            return False
        return abs(reading - self.expected) <= abs(self.observed - self.expected) / 2


@dataclass(frozen=True)
class Rerun:
    """A repeated investigation. Without a target, it was asked the same question as the original."""

    snapshot: Snapshot
    outcomes: Sequence[Outcome]
    target: Target | None

    @property
    def has_moved(self) -> bool:
        """Whether the number now differs from the wrong value."""
        return self.target is not None and self.target.reading(self.outcomes) not in (None, self.target.observed)


def investigate_again(
    reader: Investigator,
    diagnosis: Diagnosis,
    complaint: Complaint | None,
    cleared: Mapping[str, int | None],
    progress: Progress,
) -> Reinvestigation | None:
    """Rechecks each cause that an investigation found. None if there is no such cause.

    `complaint` is the one that the diagnosis answered. `cleared` says since when each asset is known to be clean.
    """
    causes = list(filter(was_investigated, diagnosis.causes))
    if not causes:
        return None
    progress(f"Investigating {name_of(diagnosis.asset)} again")
    at = reader.clock()
    looks = {}
    for cause in causes:
        try:
            looks[cause.asset] = _recheck_cause(reader, diagnosis, cause, complaint, at, cleared.get(cause.asset))
        except AssetUnknown as error:
            before = _first_evidence(cause)
            looks[cause.asset] = SecondLook(before=before, path=cause.path, obstacle=str(error), symptom=str(error))
    return Reinvestigation(asset=diagnosis.asset, first_at=parse_time(diagnosis.at), at=reader.clock(), causes=looks)


def _recheck_cause(
    reader: Investigator,
    diagnosis: Diagnosis,
    cause: Cause,
    complaint: Complaint | None,
    at: int,
    cleared_at: int | None,
) -> SecondLook:
    """Asks in turn: is the cause found again, could it have been found, are its rows repaired, is the number back?"""
    look = SecondLook(before=_first_evidence(cause), path=cause.path)
    rerun = _rerun_for_cause(reader, diagnosis, cause, complaint, at)

    culprit = _find_culprit(cause, rerun.outcomes)
    if culprit and not _is_only_in_downstream_rows(reader, cause, culprit, rerun.snapshot):
        summary = culprit.finding.summary
        return replace(look, found=summary, symptom=summary, spoils_rows=culprit.kind in WHOLE_ROW_KINDS)

    if obstacle := _why_inconclusive(cause, rerun):
        return replace(look, obstacle=obstacle, symptom=obstacle)

    # A half-repaired fault is often too small for the investigation to blame, so the cause's own rows are checked too.
    if _tallies(cause):
        look = _recount_rows(reader, diagnosis, cause, rerun.snapshot, look, cleared_at)
    else:
        look = _compare_with_sql(reader, diagnosis, cause, rerun.snapshot, look, cleared_at)
    if look.left or look.obstacle:
        return replace(look, symptom=look.left or look.obstacle)

    if remaining := _describe_remaining_cause(diagnosis, cause, rerun):
        return replace(look, symptom=remaining)

    symptom = _describe_wrong_number(rerun)
    if not look.evidence:
        # Without evidence from the cause's own rows, only the number can show that the repair is complete.
        return replace(look, obstacle=symptom, symptom=symptom)
    if symptom and _may_be_out_of_reach(cause, rerun.target) and rerun.has_moved:
        symptom = _describe_wrong_number(_rerun(reader, diagnosis, None, complaint, at))
    return replace(look, obstacle="", symptom=symptom)


def _rerun_for_cause(
    reader: Investigator, diagnosis: Diagnosis, cause: Cause, complaint: Complaint | None, at: int
) -> Rerun:
    rerun = _rerun(reader, diagnosis, _choose_target(diagnosis, cause), complaint, at)
    if _find_culprit(cause, rerun.outcomes):
        return rerun
    # The target covers all causes together. Once one is repaired, it does not fit those that are left.
    if rerun.target and len(diagnosis.causes) > 1 and _why_inconclusive(cause, rerun):
        return _rerun(reader, diagnosis, None, complaint, at)
    return rerun


def _may_be_out_of_reach(cause: Cause, target: Target | None) -> bool:
    """A full repair can miss a target that rests on an estimate, or on causes that affect each other."""
    return bool(_tallies(cause)) or (target is not None and not target.is_exact)


def _rerun(
    reader: Investigator, diagnosis: Diagnosis, target: Target | None, complaint: Complaint | None, at: int
) -> Rerun:
    """Investigates again, about the target's day if there is a target and its number can be measured.

    Asking about that day makes the investigation also try suspects that are now too old to stand out.
    """
    observed = reader.observe(diagnosis.asset, at=at)
    # Profiles that contain the fault are kept out of the baseline, or the repair itself would look like an anomaly.
    incidents = (KnownIncident(cause.asset, parse_time(cause.onset), LATEST) for cause in diagnosis.causes)
    observed = replace(observed, known_incidents=tuple(sorted({*observed.known_incidents, *incidents})))
    if target:
        about_target = Complaint(target.day, target.day, target.expected)
        snapshot, _ = reader.conclude(replace(observed, complaint=about_target), target.column)
        outcomes = _replay_outcomes(reader, snapshot)
        if target.reading(outcomes) is not None or not any(outcome.symptom for outcome in outcomes):
            if not target.is_exact and target.is_near(target.reading(outcomes)):
                _drop_edits_since(outcomes, parse_time(diagnosis.at))
            return Rerun(snapshot, outcomes, target)
    snapshot, _ = reader.conclude(replace(observed, complaint=complaint), diagnosis.column)
    return Rerun(snapshot, _replay_outcomes(reader, snapshot), None)


def _drop_edits_since(outcomes: Sequence[Outcome], diagnosed_at: int) -> None:
    """An edit that took the number slightly past its estimate is the repair, not a new fault."""
    for outcome in outcomes:
        outcome.causes = [
            culprit for culprit in outcome.causes if not (culprit.edit and culprit.edit.at > diagnosed_at)
        ]


def _replay_outcomes(reader: Investigator, snapshot: Snapshot) -> list[Outcome]:
    """Replays the snapshot's answers, because a diagnosis does not say which assets were examined."""
    inquiry = snapshot.inquiry
    if inquiry is None:
        return []
    findings = Findings(Graph(snapshot), reader.policy)
    return investigate(findings.graph, reader.policy, inquiry, findings.builds, replay_answers(inquiry.answers))


def _choose_target(diagnosis: Diagnosis, cause: Cause) -> Target | None:
    effect = cause.effect
    if effect is None:
        return None
    day = None
    observed = effect.observed
    if effect.series:
        # The day of the diagnosis is left out, because it may still have been loading.
        points = [point for point in effect.series if point.day < diagnosis.at[:10] and point.without != point.observed]
        if not points:
            return None
        worst = max(points, key=lambda point: abs(point.without - point.observed))
        day = worst.day
        observed = worst.observed
    shortfall = sum(_shortfall(other, day) for other in _effects_on_same_number(diagnosis, effect))
    if not shortfall:
        return None
    column = diagnosis.column
    if column is None and effect.asset == diagnosis.asset:
        column = effect.column
    is_exact = effect.method == "undone" and len(diagnosis.causes) == 1
    return Target(effect.measure, column, day, observed, observed + shortfall, is_exact)


def _effects_on_same_number(diagnosis: Diagnosis, effect: Effect) -> list[Effect]:
    effects = [cause.effect for cause in diagnosis.causes if cause.effect]
    return [other for other in effects if other.measure == effect.measure and other.asset == effect.asset]


def _shortfall(effect: Effect, day: str | None) -> float:
    """How much higher the number would be without the fault. Negative if the fault raised it."""
    if day is None:
        return effect.without - effect.observed
    return sum(point.without - point.observed for point in effect.series if point.day == day)


def _find_culprit(cause: Cause, outcomes: Sequence[Outcome]) -> Culprit | None:
    blamed = [culprit for outcome in outcomes for culprit in outcome.causes]
    # A fault that no longer moves this number, because a model now works around it, still reaches the other readers.
    harmless = [
        cleared.culprit for outcome in outcomes for cleared in outcome.cleared if cleared.culprit.kind == cause.kind
    ]
    return next((culprit for culprit in (*blamed, *harmless) if culprit.asset == cause.asset), None)


def _is_only_in_downstream_rows(reader: Investigator, cause: Cause, culprit: Culprit, snapshot: Snapshot) -> bool:
    """Whether a join mismatch is gone from its source, and survives only in an incremental model's stored rows.

    A join reads that model as it is stored, and so blames the source for rows that the source no longer has.
    """
    is_join_mismatch = culprit.kind == cause.kind == Kind.JOIN_MISMATCH
    if not (is_join_mismatch and culprit.finding.tallies and _tallies(cause)):
        return False
    return all(
        recount.is_gone for recount in reader.recount(snapshot, culprit.finding.tallies, diagnosed_at=snapshot.at)
    )


def _why_inconclusive(cause: Cause, rerun: Rerun) -> str:
    """Why not finding the cause does not show that it is gone. Empty if it does show that."""
    if not rerun.outcomes:
        return "No warehouse in the policy file holds the number any more."
    for outcome in rerun.outcomes:
        if _has_relevant_doubts(cause, outcome):
            return f"The investigation left doubts: {'; '.join(doubt.why for doubt in outcome.doubts)}."
    if not _can_be_examined(cause, rerun):
        return f"The investigation of {name_of(rerun.snapshot.root)} no longer examines {name_of(cause.asset)}."
    is_old = rerun.snapshot.at - parse_time(cause.onset) > MAX_VISIBLE_FAULT_AGE
    if is_old and rerun.target is None and not _tallies(cause):
        return "The fault is too old to stand out, so not finding it shows nothing."
    return ""


def _has_relevant_doubts(cause: Cause, outcome: Outcome) -> bool:
    # An unexplained change in the number always adds one doubt. That one is judged separately.
    has_unexplained_change = outcome.symptom is not None and not outcome.is_explained
    expected_doubts = 1 if has_unexplained_change else 0
    if len(outcome.doubts) <= expected_doubts:
        return False
    # A recount can still prove the repair, if everything was read and the doubts are about other tables.
    is_about_cause = any(table_name(cause.asset) in doubt.why for doubt in outcome.doubts)
    recount_can_decide = _tallies(cause) and not outcome.gaps and not is_about_cause
    return not recount_can_decide


def _can_be_examined(cause: Cause, rerun: Rerun) -> bool:
    """Whether the rerun examined the cause's table, or its rows can be recounted instead.

    An investigation goes upstream of a dbt snapshot only if it finds a fault in it, so it can skip a repaired cause.
    """
    tables = rerun.snapshot.inquiry.tables if rerun.snapshot.inquiry else ()
    is_readable = any(table.asset == cause.asset and not table.failure for table in tables)
    if _tallies(cause) and is_readable:
        return True
    return any(cause.asset in outcome.examined for outcome in rerun.outcomes)


def _recount_rows(
    reader: Investigator,
    diagnosis: Diagnosis,
    cause: Cause,
    snapshot: Snapshot,
    look: SecondLook,
    cleared_at: int | None,
) -> SecondLook:
    """Counts the cause's bad rows again, and adds the result to `look`."""
    # Days after the asset was cleared are not part of its repair.
    until_cleared = replace(snapshot, at=cleared_at or snapshot.at)
    recounts = reader.recount(until_cleared, _tallies(cause), diagnosed_at=parse_time(diagnosis.at))
    for recount in recounts:
        if not recount.is_counted:
            return replace(look, obstacle=recount.summary)
    unrepaired = [recount for recount in recounts if not recount.is_gone]
    if unrepaired:
        spoils_rows = any(recount.tally.shows == "kept rows" for recount in unrepaired)
        return replace(look, left=unrepaired[0].summary, spoils_rows=spoils_rows)
    return replace(look, evidence=tuple(_recount_as_evidence(cause, recount, snapshot.at) for recount in recounts))


def _compare_with_sql(
    reader: Investigator,
    diagnosis: Diagnosis,
    cause: Cause,
    snapshot: Snapshot,
    look: SecondLook,
    cleared_at: int | None,
) -> SecondLook:
    """If the cause is a model, compares its stored rows with what its SQL gives now, and adds the result to `look`."""
    is_model = bool(Graph(snapshot).inputs(cause.asset))
    recomputed = reader.recompute(cause.asset, spoilt_by(diagnosis)) if is_model else None
    if not recomputed:
        return replace(look, evidence=())
    if recomputed.agrees:
        return replace(look, evidence=(recomputed.evidence,))
    # Once cleared, it may lag behind its inputs like any table, so only a large difference counts.
    is_unrepaired = cleared_at is None or recomputed.is_far_off
    return replace(look, left=f"{recomputed.evidence.summary}." if is_unrepaired else "")


def _tallies(cause: Cause) -> tuple[Tally, ...]:
    return cause.finding.tallies if cause.finding else ()


def _recount_as_evidence(cause: Cause, recount: Recount, at: int) -> Evidence:
    summary = recount.summary.rstrip(".")
    return Evidence(cause.asset, "investigation", recount.tally.what, "", "", recount.tally.sql, summary, iso(at))


def _describe_remaining_cause(diagnosis: Diagnosis, cause: Cause, rerun: Rerun) -> str:
    """Another of the recall's causes, or a downstream table that is not rebuilt yet, that keeps the number wrong."""
    downstream = Walk([cause.asset], Graph(rerun.snapshot).children)
    recalled = {other.asset for other in diagnosis.causes}
    for outcome in rerun.outcomes:
        for culprit in outcome.causes:
            if culprit.asset in downstream or culprit.asset in recalled:
                return culprit.finding.summary
    return ""


def _describe_wrong_number(rerun: Rerun) -> str:
    """What is still wrong with the number. Empty if it has recovered."""
    target = rerun.target
    if target and target.is_met_by(target.reading(rerun.outcomes)):
        return ""
    for outcome in rerun.outcomes:
        if outcome.symptom and (target or not outcome.is_explained):
            return outcome.symptom.summary
        if outcome.causes:
            return outcome.causes[0].finding.summary
    return "The number could not be measured." if target else ""


def _first_evidence(cause: Cause) -> Evidence:
    return next(item for item in cause.evidence if item.source == "investigation")

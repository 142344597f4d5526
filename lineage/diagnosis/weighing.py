"""One verdict from two kinds of evidence: what the catalog recorded, and what the rows and the SQL showed.

Where rows were examined, they overrule the catalog's statistics. A failure that is on record stays a cause, unless a
cause found upstream explains it.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lineage.core.asset_rules import rule_for
from lineage.core.kinds import Kind
from lineage.core.times import iso, parse_time, spoken
from lineage.core.urns import name_of
from lineage.core.walk import Walk
from lineage.diagnosis.alerts import time_of, unanswered_reports
from lineage.diagnosis.changes import recent_changes
from lineage.diagnosis.doubts import Scrutiny
from lineage.diagnosis.result import Cause, Coinciding, Coverage, Diagnosis, Rejected
from lineage.investigation.asking import from_record
from lineage.investigation.engine import investigate
from lineage.investigation.outcome import Culprit, Doubt, Outcome
from lineage.investigation.result import Cost
from lineage.investigation.suspects import LATENESS
from lineage.investigation.wording import sentence, table_name
from lineage.signals.findings import Findings

STATISTICS = (Kind.VOLUME, Kind.NULL_RATE, Kind.DISTRIBUTION)
ON_RECORD = (Kind.ASSERTION_FAILED, Kind.JOB_FAILED, Kind.SCHEMA_CHANGE)
MOST_LISTED = 5
MUCH_UNEXPLAINED = 0.25


def weigh(recorded: Diagnosis, findings: Findings, scrutiny: Scrutiny, *, is_survey: bool) -> Diagnosis:
    """In a survey, every anomaly upstream counts, whether or not it has reached the root."""
    inquiry = findings.graph.snapshot.inquiry
    if inquiry is None or inquiry.column != recorded.column:
        return recorded
    outcomes = investigate(findings.graph, findings.policy, inquiry, findings.builds, from_record(inquiry.answers))
    return Scales(recorded, findings, scrutiny, outcomes, is_survey).verdict()


class Scales:
    def __init__(
        self, recorded: Diagnosis, findings: Findings, scrutiny: Scrutiny, outcomes: Sequence[Outcome], is_survey: bool
    ) -> None:
        self.recorded = recorded
        self.findings = findings
        self.graph = findings.graph
        self.scrutiny = scrutiny
        self.outcomes = outcomes
        self.is_survey = is_survey
        self.examined = {urn for outcome in outcomes for urn in outcome.examined}
        self.traced = {urn: culprit for outcome in outcomes for urn, culprit in outcome.traced.items()}
        self.found: dict[str, Cause] = {}
        for culprit in (culprit for outcome in outcomes for culprit in outcome.causes):
            self.found.setdefault(culprit.asset, self._cause(culprit))
        self.rejected = [
            _rejected(self._cause(one.culprit), one.reason, one.on_path)
            for outcome in outcomes
            for one in outcome.cleared
        ]

    def verdict(self) -> Diagnosis:
        causes = self._causes()
        blamed = {cause.asset for cause in causes}
        rejected = {
            (one.asset, one.kind, one.column): one for one in (*self._recorded_rejections(causes), *self.rejected)
        }
        inquiry = self.graph.snapshot.inquiry
        assert inquiry is not None
        scanned = [answer.bytes for answer in inquiry.answers if answer.bytes is not None]
        diagnosis = replace(
            self.recorded,
            causes=tuple(causes),
            rejected=tuple(
                sorted(
                    (one for one in rejected.values() if one.asset not in blamed or not one.on_path),
                    key=lambda one: not one.on_path,
                )
            ),
            evidence=(),
            evidence_at=None,
            next_steps=(),
            coverage=self._coverage(),
            symptom=next((outcome.symptom for outcome in self.outcomes if outcome.symptom), None),
            notes=tuple(dict.fromkeys(note for outcome in self.outcomes for note in outcome.notes)),
            cost=Cost(queries=inquiry.queries, bytes=sum(scanned) if scanned else None),
        )
        if causes:
            return replace(diagnosis, verdict="cause_found", summary=self._blame(causes))
        name = name_of(self.recorded.asset)
        if doubts := list(self._doubts()):
            steps = [*(step for doubt in doubts for step in doubt.steps), *self._recent_changes()]
            summary = f"Cannot tell whether {name} is healthy: {doubts[0].why}."
            return replace(diagnosis, verdict="inconclusive", summary=summary, next_steps=tuple(dict.fromkeys(steps)))
        return self._healthy(diagnosis)

    def _above(self, urn: str) -> list[str]:
        return Walk([urn], self.graph.parents).visited

    def _cause(self, culprit: Culprit) -> Cause:
        asset = self.graph.assets[culprit.asset]
        root = self.graph.snapshot.root
        walk = Walk([root], self.graph.parents)
        change = None
        if edit := culprit.edit:
            summary = f"Commit {edit.commit[:7]}: {edit.subject}" if edit.commit else "Its SQL changed"
            change = Coinciding("commit" if edit.commit else "definition", iso(edit.at), summary, edit.author or None)
        return Cause(
            asset=asset.urn,
            aliases=asset.aliases,
            column=culprit.column,
            kind=culprit.kind,
            onset=iso(culprit.onset),
            last_good=None if culprit.last_good is None else iso(culprit.last_good),
            confidence="certain" if culprit.is_certain and self.graph.snapshot.complete else "probable",
            path=tuple(walk.back_from(asset.urn)) if asset.urn in walk else (asset.urn, root),
            owners=asset.owners,
            domains=asset.domains,
            evidence=culprit.evidence,
            change=change,
            finding=culprit.finding,
            effect=culprit.effect,
        )

    def _causes(self) -> list[Cause]:
        causes = dict(self.found)
        for cause in map(self._by_its_record, self.recorded.causes):
            if cause.asset in causes:
                causes[cause.asset] = self._together(cause, causes[cause.asset])
            elif reason := self._overruled(cause):
                self.rejected.append(_rejected(cause, *reason))
                self._cite_with_its_origin(cause, causes)
            elif cause.kind == Kind.ASSERTION_FAILED and cause.asset in self.traced:
                last = self._cause(self.traced[cause.asset])
                causes.setdefault(
                    last.asset,
                    self._together(cause, last)
                    if last.asset == cause.asset
                    else replace(last, evidence=(*last.evidence, *cause.evidence)),
                )
            else:
                causes[cause.asset] = cause
        for cause in list(causes.values()):
            if cause.asset in self.found and (origin := self._origin(cause, causes)):
                del causes[cause.asset]
                self.rejected.append(_rejected(cause, _consequence_of(origin), True))
                effect = origin.effect or cause.effect
                causes[origin.asset] = replace(origin, effect=effect, evidence=(*origin.evidence, *cause.evidence[1:]))
        return list(causes.values())

    def _by_its_record(self, cause: Cause) -> Cause:
        """An asset has one entry, in which a statistic may stand before a failure. The rows overrule only the first."""
        if cause.asset not in self.examined or not self._is_statistic(cause):
            return cause
        for anomaly in self.findings.anomalies(cause.asset):
            if anomaly.kind in ON_RECORD and anomaly.ended is None and anomaly.evidence[0] in cause.evidence:
                last_good = None if anomaly.last_good is None else iso(anomaly.last_good)
                dated = replace(cause, onset=iso(anomaly.onset), last_good=last_good)
                return replace(dated, kind=anomaly.kind, column=anomaly.column, evidence=anomaly.evidence)
        return cause

    def _together(self, recorded: Cause, found: Cause) -> Cause:
        """Both name one asset. A failure on record says what happened, and the rows say what it did."""
        is_declared = recorded.kind == Kind.ASSERTION_FAILED and recorded.evidence[0].source == "probe"
        is_failed_load = recorded.kind == Kind.JOB_FAILED and found.kind in LATENESS
        is_same_change = recorded.kind == found.kind == Kind.SCHEMA_CHANGE
        is_unfollowed = recorded.asset not in self.examined and found.kind != Kind.SQL_CHANGE
        if is_declared or is_failed_load or is_same_change or is_unfollowed:
            confidence = "certain" if "certain" in (recorded.confidence, found.confidence) else "probable"
            evidence = tuple(dict.fromkeys((*recorded.evidence, *found.evidence)))
            merged = replace(recorded, evidence=evidence, finding=found.finding, effect=found.effect)
            return replace(merged, confidence=confidence)
        evidence = tuple(dict.fromkeys((*found.evidence, *recorded.evidence)))
        dated = recorded if found.last_good is None and recorded.last_good and not found.change else found
        return replace(found, evidence=evidence, onset=dated.onset, last_good=dated.last_good)

    def _cite_with_its_origin(self, cause: Cause, causes: dict[str, Cause]) -> None:
        """The failed test that raised the alarm belongs with the evidence, wherever its fault entered."""
        origin = next((urn for urn in self._above(cause.asset) if urn in self.found and urn in causes), None)
        if origin and cause.kind in (Kind.ASSERTION_FAILED, Kind.JOB_FAILED):
            causes[origin] = replace(causes[origin], evidence=(*causes[origin].evidence, *cause.evidence[:1]))

    def _overruled(self, cause: Cause) -> tuple[str, bool] | None:
        """Why a cause by the catalog's records is none, and whether the problem passed through it."""
        origin = next((self.found[urn] for urn in self._above(cause.asset) if urn in self.found), None)
        is_outside = cause.asset not in self.examined
        # A test is filed on both tables of a relationship, and fails for a fault in either.
        if origin is None and cause.kind == Kind.ASSERTION_FAILED and (last := self.traced.get(cause.asset)):
            origin = self.found.get(last.asset)
        if origin and (cause.kind != Kind.JOB_FAILED or origin.kind not in LATENESS):
            return _consequence_of(origin), True
        if is_outside or (self.is_survey and cause.kind not in (*STATISTICS, Kind.FRESHNESS)):
            return None
        if self._is_statistic(cause):
            if self.is_survey and not self._is_read(cause):
                return None
            return "Its rows were examined, and nothing wrong in them moves the number.", False
        is_elsewhere = self.recorded.column is not None and cause.asset != self.recorded.asset
        if cause.kind == Kind.ASSERTION_FAILED and is_elsewhere and not self._has_stopped_builds(cause):
            if cause.asset in self.traced or not self._is_read(cause):
                return "The rows that fail it do not move the number.", False
        return None

    def _is_read(self, cause: Cause) -> bool:
        return any(cause.column in (None, *outcome.read.get(cause.asset, ())) for outcome in self.outcomes)

    def _is_statistic(self, cause: Cause) -> bool:
        if cause.kind != Kind.FRESHNESS:
            return cause.kind in STATISTICS
        has_sla = rule_for(self.findings.policy.assets, self.graph.assets[cause.asset]).sla is not None
        return not has_sla and cause.evidence[0].source in ("probe", "alert")

    def _has_stopped_builds(self, cause: Cause) -> bool:
        return any(one.kind == Kind.NOT_REBUILT and self._blocks(cause, one) for one in self.found.values())

    def _blocks(self, failure: Cause, stale: Cause) -> bool:
        """Whether nothing below a failed test or run has been built since."""
        if failure.asset not in self._above(stale.asset):
            return False
        below = Walk(self.graph.children(failure.asset), self.graph.children).visited
        failed_at = max((parse_time(item.at) for item in failure.evidence if item.source != "investigation"), default=0)
        latest = [self.findings.builds[urn][-1] for urn in below if self.findings.builds[urn]]
        return failure.kind == Kind.JOB_FAILED or all(built < failed_at - 3_600_000 for built in latest)

    def _origin(self, cause: Cause, causes: dict[str, Cause]) -> Cause | None:
        """The cause further up that a finding is only the consequence of."""
        for urn in self._above(cause.asset)[1:]:
            origin = causes.get(urn)
            if origin is None:
                continue
            has_failed = any(
                item.source not in ("investigation", "datasetProfile", "operation") for item in origin.evidence
            )
            if cause.kind == Kind.NOT_REBUILT and has_failed and self._blocks(origin, cause):
                return origin
            # Its SQL was not followed, or it is a source with inputs of its own, so the fault may have come from above.
            is_leaf = not any(source in self.examined for source in self.graph.inputs(cause.asset))
            if is_leaf and urn not in self.found:
                return origin
        return None

    def _recorded_rejections(self, causes: Sequence[Cause]) -> Iterator[Rejected]:
        """Reasons that name the catalog's cause no longer hold if the rows named another."""
        is_same = {cause.asset for cause in causes} == {cause.asset for cause in self.recorded.causes}
        for one in self.recorded.rejected:
            origin = next((cause for cause in causes if one.asset in cause.path[1:]), None)
            if is_same or not one.on_path:
                yield one
            elif origin:
                yield replace(one, reason=_consequence_of(origin))
            else:
                yield replace(
                    one, reason="Its rows were examined, and nothing wrong in them moves the number.", on_path=False
                )

    def _coverage(self) -> Coverage:
        coverage = self.recorded.coverage
        kept = [
            gap
            for gap in coverage.gaps
            if gap.asset not in self.examined or gap in self.graph.snapshot.gaps or self._is_of_a_check(gap.reason)
        ]
        gaps = {*kept, *(gap for outcome in self.outcomes for gap in outcome.gaps)}
        inspected = sum(urn in self.examined or self.findings.is_observed(urn) for urn in self.graph.assets)
        return replace(coverage, inspected=inspected, gaps=tuple(sorted(gaps)))

    def _is_of_a_check(self, reason: str) -> bool:
        return "check" in reason or "probed" in reason

    def _blame(self, causes: Sequence[Cause]) -> str:
        if not any(cause.finding or cause.effect for cause in causes):
            return self.recorded.summary
        parts = []
        for cause in causes[:2]:
            if cause.effect:
                parts.append(sentence(cause.effect.summary))
            is_own = cause.finding and cause.kind != Kind.JOB_FAILED
            parts.append(
                cause.finding.summary
                if cause.finding and is_own
                else f"The cause is the {cause.kind.label} in {table_name(cause.asset)}."
            )
        count = f"There are {len(causes)} causes. " if len(causes) > 1 else ""
        symptom = next((outcome.symptom for outcome in self.outcomes if outcome.symptom), None)
        if symptom and self.graph.snapshot.complaint and (symptom.unexplained or 0) >= MUCH_UNEXPLAINED:
            parts.append(f"That leaves {symptom.unexplained:.0%} of the gap that was complained of unexplained.")
        return count + " ".join(parts)

    def _is_followed_throughout(self) -> bool:
        return (
            all(outcome.asset in outcome.examined and not outcome.unfollowed for outcome in self.outcomes)
            and self._covers_the_root()
        )

    def _covers_the_root(self) -> bool:
        """A dashboard may read more tables than were examined."""
        subjects = {outcome.asset for outcome in self.outcomes}
        walk = Walk([self.recorded.asset], lambda urn: () if urn in subjects else self.graph.inputs(urn))
        return all(urn in subjects or self.graph.inputs(urn) for urn in walk.visited)

    def _doubts(self) -> Iterator[Doubt]:
        for outcome in self.outcomes:
            yield from outcome.doubts
        if not self._is_followed_throughout() and self.recorded.verdict == "inconclusive":
            yield Doubt(self.recorded.summary.partition(": ")[2].rstrip("."), self.recorded.next_steps)
            return
        for doubt in self.scrutiny.doubts_that_rows_cannot_settle():
            yield Doubt(doubt.why, doubt.steps)
        for anomaly in self.findings.anomalies(self.recorded.asset):
            is_asked = self.recorded.column is None or anomaly.column in (None, self.recorded.column)
            if anomaly.kind in ON_RECORD and anomaly.ended is None and is_asked:
                why = f"nothing in its rows or SQL explains its {anomaly.kind.label}"
                yield Doubt(why, (f"Look at this: {anomaly.evidence[0].summary}.",))
        is_business = any(outcome.is_explained for outcome in self.outcomes)
        built = max((at for outcome in self.outcomes for at in self.findings.builds[outcome.asset]), default=0)
        claimed = any(item.source == "alert" for cause in self.recorded.causes for item in cause.evidence)
        reports = (
            self.graph.snapshot.reports if claimed else unanswered_reports(self.findings, self.scrutiny.symptoms.good)
        )
        for report in reports:
            if report.asset == self.recorded.asset and time_of(report) >= built and not is_business:
                why = f"nothing in its rows or SQL explains the alert from {spoken(time_of(report))}, or shows that it is over"
                yield Doubt(
                    why, ("Say which days and which total look wrong, or diagnose again after its next build.",)
                )

    def _recent_changes(self) -> Iterator[str]:
        read = dict.fromkeys(urn for outcome in self.outcomes for urn in outcome.read)
        for change in recent_changes(self.graph, read)[:MOST_LISTED]:
            yield f"Review a recent change of {name_of(change.asset)}, at {spoken(change.at)}: {change.summary}."

    def _healthy(self, diagnosis: Diagnosis) -> Diagnosis:
        name = name_of(self.recorded.asset)
        reservations = list(dict.fromkeys(text for outcome in self.outcomes for text in outcome.reservations))
        if not self._is_followed_throughout() and self.recorded.verdict == "healthy":
            summary = " ".join([self.recorded.summary, *reservations])
            return replace(
                diagnosis,
                verdict="healthy",
                summary=summary,
                evidence=self.recorded.evidence,
                evidence_at=self.recorded.evidence_at,
            )
        what = f"The column {self.recorded.column} of {name}" if self.recorded.column else name
        where = f"the rows and SQL of {len(self.examined)} tables" if len(self.examined) > 1 else "its rows"
        said = [f"{what} looks healthy: no fault in {where} affects it."]
        if diagnosis.symptom:
            said.append(diagnosis.symptom.summary)
        if any(outcome.reason for outcome in self.outcomes):
            said.append(f"The likely reason: {next(outcome.reason for outcome in self.outcomes if outcome.reason)}")
        evidence = tuple(item for outcome in self.outcomes for item in outcome.evidence)
        summary = " ".join([*said, *reservations])
        return replace(diagnosis, verdict="healthy", summary=summary, evidence=evidence, evidence_at=diagnosis.at)


def _consequence_of(origin: Cause) -> str:
    return f"It is a consequence of the {origin.kind.label} in {name_of(origin.asset)}."


def _rejected(cause: Cause, reason: str, on_path: bool) -> Rejected:
    return Rejected(
        asset=cause.asset,
        kind=cause.kind,
        column=cause.column,
        onset=cause.onset,
        reason=reason,
        on_path=on_path,
        evidence=cause.evidence[:1],
    )

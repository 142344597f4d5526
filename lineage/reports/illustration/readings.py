"""The part that each asset plays in a diagnosis. Only one with good signals or examined rows, and no gap, is `ok`."""

from collections import defaultdict

from msgspec.structs import replace

from lineage.core.inquiry import Inquiry
from lineage.core.kinds import Kind
from lineage.core.urns import name_of
from lineage.diagnosis.overruling import displaced_in
from lineage.diagnosis.result import Cause, Diagnosis, Rejected
from lineage.impact.result import Consumer, Impact
from lineage.reports.illustration.result import Reading, Role
from lineage.signals.findings import Findings, is_informative
from lineage.signals.signal import Anomaly, Signal

MAX_LISTED = 5
MAX_GOOD_SIGNALS = 2


class Readings:
    def __init__(self, findings: Findings, diagnosis: Diagnosis, impact: Impact | None) -> None:
        self.findings = findings
        self.diagnosis = diagnosis
        self.causes = {cause.asset: cause for cause in diagnosis.causes}
        self.consumers = {consumer.asset: consumer for consumer in impact.assets} if impact else {}
        self._blamed_kinds = {cause.kind for cause in diagnosis.causes}
        self._displaced = displaced_in(diagnosis)
        self._on_path = {urn for cause in diagnosis.causes for urn in cause.path}
        self._rejected: dict[str, list[Rejected]] = defaultdict(list)
        for rejected in diagnosis.rejected:
            self._rejected[rejected.asset].append(rejected)
        self._investigated = _investigated_tables(findings.graph.snapshot.inquiry)
        self._gaps = _gap_reasons(diagnosis, impact)

    def of(self, urn: str) -> Reading:
        reading = self._own(urn)
        consumer = self.consumers.get(urn)
        reasons = list(reading.reasons)
        if consumer and reading.role in ("ok", "unknown"):
            reading = replace(reading, role=consumer.certainty, note=f"{consumer.severity} severity", word="")
            reasons = [*_describe_reach(consumer), *(reasons if urn in self.findings.graph.assets else ())]
        elif consumer:
            reasons += _describe_reach(consumer)
        return replace(reading, reasons=tuple(dict.fromkeys([*reasons, *self._gaps.get(urn, ())[:MAX_LISTED]])))

    def _own(self, urn: str) -> Reading:
        """By the diagnosis alone, without the blast radius."""
        if cause := self.causes.get(urn):
            return self._as_cause(cause)
        rejected = self._rejected.get(urn)
        # A responder's cause can leave the computed cause's consequences off the path.
        if rejected and rejected[0].on_path and (urn in self._on_path or not self.diagnosis.overruled):
            return self._by_rejections(urn, "symptom")
        if urn in self._on_path:
            return self._as_part_of_path(urn)
        if urn == self.diagnosis.asset:
            return self._by_verdict(self._rejection_reasons(urn))
        if rejected:
            return replace(self._by_rejections(urn, "rejected"), word="Overruled" if urn in self._displaced else "")
        return self._by_signals(urn)

    def _as_cause(self, cause: Cause) -> Reading:
        reasons = [self._why_blamed(cause)]
        if cause.change:
            reasons.append(cause.change.summary)
        reasons += self._rejection_reasons(cause.asset)
        word = "Named cause" if self.diagnosis.overruled else ""
        return Reading("cause", _describe_fault(cause), tuple(reasons), cause.evidence[:MAX_LISTED], word=word)

    def _as_part_of_path(self, urn: str) -> Reading:
        if urn == self.diagnosis.asset:
            reading = self._by_rejections(urn, "symptom")
            reason = "The problem reaches it from upstream."
        else:
            reading = self._by_rejections(urn, "path")
            reason = "The problem passed through it."
        reading = replace(reading, reasons=(reason, *reading.reasons))
        return replace(reading, word="Overruled") if urn in self._displaced else replace(reading, note="")

    def _by_rejections(self, urn: str, role: Role) -> Reading:
        rejections = self._rejected.get(urn, [])[:MAX_LISTED]
        note = _describe_fault(rejections[0]) if rejections else ""
        evidence = tuple(item for rejected in rejections for item in rejected.evidence)
        return Reading(role, note, self._rejection_reasons(urn), evidence)

    def _rejection_reasons(self, urn: str) -> tuple[str, ...]:
        computed = ", as computed" if self.diagnosis.overruled else ""
        rejections = self._rejected.get(urn, [])[:MAX_LISTED]
        return tuple(
            f"{_describe_fault(rejected, capital=True)}{computed}: {rejected.reason}" for rejected in rejections
        )

    def _why_blamed(self, cause: Cause) -> str:
        if overruling := self.diagnosis.overruled:
            return f"{overruling.by} named it as the cause: {overruling.reason}"
        if cause.confidence == "certain":
            return "The problem starts here, and nothing upstream is in doubt."
        if cause.finding:
            return "The rows and the SQL point here, but the evidence falls short of proof."
        return "The problem is first seen here. It may have begun upstream."

    def _by_verdict(self, reasons: tuple[str, ...]) -> Reading:
        diagnosis = self.diagnosis
        why = (diagnosis.summary, *reasons)
        evidence = diagnosis.evidence[:MAX_LISTED]
        if diagnosis.verdict == "healthy":
            return Reading("ok", "", why, evidence, fine=True, word="Healthy")
        return Reading("unknown", "", why, evidence, fine=True, word="Cannot tell")

    def _by_signals(self, urn: str) -> Reading:
        """For an asset that the diagnosis does not mention."""
        signals = [signal for signal in self.findings.signals(urn) if is_informative(signal)]
        if not signals:
            return self._without_signals(urn)
        if reading := self._as_failed_job(urn, signals):
            return reading
        if any(signal.status == "anomalous" for signal in signals):
            return Reading("unknown", "", ("Today's rules find an anomaly that this diagnosis does not list.",))
        return self._by_good_signals(urn, signals)

    def _without_signals(self, urn: str) -> Reading:
        if urn in self._gaps:
            return Reading("unknown", "no signal")
        if urn not in self._investigated:
            return Reading("unknown", "no signal", ("Nothing was observed of it.",))
        if self.diagnosis.verdict == "inconclusive":
            return Reading("unknown", "rows examined", ("Its rows were examined, which settled nothing.",))
        return Reading(
            "ok", "rows examined", ("Its rows were examined, and no fault was found that moves the number.",)
        )

    def _as_failed_job(self, urn: str, signals: list[Signal]) -> Reading | None:
        """A job's failure is reported on the dataset that it writes, so that is where the diagnosis lists it."""
        for signal in signals:
            for failure in reversed(signal.anomalies):
                if failure.asset != urn and (reading := self._by_failure(failure)):
                    return reading
        return None

    def _by_failure(self, failure: Anomaly) -> Reading | None:
        reason = f"A run that writes {name_of(failure.asset)} failed."
        cause = self.causes.get(failure.asset)
        if cause and not set(cause.evidence).isdisjoint(failure.evidence):
            return Reading("path", "", (reason,), failure.evidence, word="Failed job")
        for rejected in self._rejected.get(failure.asset, ()):
            if rejected.evidence == failure.evidence[:1]:
                role: Role = "symptom" if rejected.on_path and not self.diagnosis.overruled else "rejected"
                return Reading(role, Kind.JOB_FAILED.label, (reason, rejected.reason), rejected.evidence)
        return None

    def _by_good_signals(self, urn: str, signals: list[Signal]) -> Reading:
        blamed_kinds_first = sorted(signals, key=lambda signal: signal.kind not in self._blamed_kinds)
        evidence = tuple(signal.evidence for signal in blamed_kinds_first if signal.evidence)[:MAX_GOOD_SIGNALS]
        if urn in self._gaps:
            return Reading("unknown", "partly seen", (), evidence, fine=True)
        count = f"{len(signals)} signal{'s' if len(signals) > 1 else ''}"
        return Reading("ok", count, (f"No anomaly was found ({count} inspected).",), evidence, fine=True)


def _investigated_tables(inquiry: Inquiry | None) -> set[str]:
    return {table.asset for table in inquiry.tables if not table.failure} if inquiry else set()


def _gap_reasons(diagnosis: Diagnosis, impact: Impact | None) -> dict[str, list[str]]:
    reasons = defaultdict(list)
    for gap in (*diagnosis.coverage.gaps, *(impact.gaps if impact else ())):
        reasons[gap.asset].append(gap.reason)
    return reasons


def _describe_fault(finding: Cause | Rejected, *, capital: bool = False) -> str:
    label = finding.kind.label
    if capital:
        label = label[0].upper() + label[1:]
    return f"{label} ({finding.column})" if finding.column else label


def _describe_reach(consumer: Consumer) -> list[str]:
    columns = f", in {', '.join(consumer.columns[:MAX_LISTED])}" if consumer.columns else ""
    reached = "reached" if consumer.certainty == "affected" else "may have reached"
    ranked = f"Its severity is {consumer.severity}. {consumer.reason}"
    if consumer.stale:
        return [f"It is stale. {consumer.stale}", ranked]
    return [line for line in (f"The bad data {reached} it{columns}.", consumer.doubt, ranked) if line]

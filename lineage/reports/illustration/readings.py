"""The part that each asset plays in a diagnosis. Only one with good signals or examined rows, and no gap, is `ok`."""

from collections import defaultdict

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.core.urns import name_of
from lineage.diagnosis.overruling import displaced_in
from lineage.diagnosis.result import Cause, Diagnosis, Rejected
from lineage.impact.result import Consumer, Impact
from lineage.reports.illustration.result import Reading, Role
from lineage.signals.findings import Findings, is_informative

MOST_SAID = 5
MOST_GOOD = 2


class Readings:
    def __init__(self, findings: Findings, diagnosis: Diagnosis, impact: Impact | None) -> None:
        self.findings = findings
        self.diagnosis = diagnosis
        self.causes = {cause.asset: cause for cause in diagnosis.causes}
        self.consumers = {one.asset: one for one in (impact.assets if impact else ())}
        self._blamed = {cause.kind for cause in diagnosis.causes}
        self._displaced = displaced_in(diagnosis)
        self._on_path = {urn for cause in diagnosis.causes for urn in cause.path}
        self._rejected: dict[str, list[Rejected]] = defaultdict(list)
        for one in diagnosis.rejected:
            self._rejected[one.asset].append(one)
        inquiry = findings.graph.snapshot.inquiry
        self._investigated = {table.asset for table in inquiry.tables if not table.failure} if inquiry else set()
        self._gaps: dict[str, list[str]] = defaultdict(list)
        for gap in (*diagnosis.coverage.gaps, *(impact.gaps if impact else ())):
            self._gaps[gap.asset].append(gap.reason)

    def of(self, urn: str) -> Reading:
        reading = self._own(urn)
        consumer = self.consumers.get(urn)
        reasons = list(reading.reasons)
        if consumer and reading.role in ("ok", "unknown"):
            reading = replace(reading, role=consumer.certainty, note=f"{consumer.severity} severity", word="")
            reasons = [*_reach(consumer), *(reasons if urn in self.findings.graph.assets else ())]
        elif consumer:
            reasons += _reach(consumer)
        return replace(reading, reasons=tuple(dict.fromkeys([*reasons, *self._gaps.get(urn, ())[:MOST_SAID]])))

    def _own(self, urn: str) -> Reading:
        rejected = self._rejected.get(urn, [])[:MOST_SAID]
        computed = ", as computed" if self.diagnosis.overruled else ""
        reasons = tuple(f"{_fault(one, capital=True)}{computed}: {one.reason}" for one in rejected)
        evidence = tuple(item for one in rejected for item in one.evidence)
        if cause := self.causes.get(urn):
            word = "Named cause" if self.diagnosis.overruled else ""
            why = (self._why(cause), *([cause.change.summary] if cause.change else ()), *reasons)
            return Reading("cause", _fault(cause), why, cause.evidence[:MOST_SAID], word=word)
        asked = urn == self.diagnosis.asset and bool(self.causes)
        # A responder's word can leave the computed cause's consequences off the path.
        if rejected and rejected[0].on_path and (urn in self._on_path or not self.diagnosis.overruled):
            return Reading("symptom", _fault(rejected[0]), reasons, evidence)
        word = "Overruled" if urn in self._displaced else ""
        if urn in self._on_path:
            why = ("The problem reaches it from upstream." if asked else "The problem passed through it.", *reasons)
            return Reading(
                "symptom" if asked else "path", _fault(rejected[0]) if word else "", why, evidence, word=word
            )
        if urn == self.diagnosis.asset:
            return self._verdict(reasons)
        if rejected:
            return Reading("rejected", _fault(rejected[0]), reasons, evidence, word=word)
        return self._by_signals(urn)

    def _why(self, cause: Cause) -> str:
        if word := self.diagnosis.overruled:
            return f"{word.by} named it as the cause: {word.reason}"
        if cause.confidence == "certain":
            return "The problem starts here, and nothing upstream is in doubt."
        if cause.finding:
            return "The rows and the SQL point here, but the evidence falls short of proof."
        return "The problem is first seen here. It may have begun upstream."

    def _verdict(self, reasons: tuple[str, ...]) -> Reading:
        diagnosis = self.diagnosis
        why = (diagnosis.summary, *reasons)
        evidence = diagnosis.evidence[:MOST_SAID]
        if diagnosis.verdict == "healthy":
            return Reading("ok", "", why, evidence, fine=True, word="Healthy")
        return Reading("unknown", "", why, evidence, fine=True, word="Cannot tell")

    def _by_signals(self, urn: str) -> Reading:
        signals = [signal for signal in self.findings.signals(urn) if is_informative(signal)]
        # A job's failure is reported on what it writes.
        for anomaly in (one for signal in signals for one in reversed(signal.anomalies) if one.asset != urn):
            cause = self.causes.get(anomaly.asset)
            why = (f"A run that writes {name_of(anomaly.asset)} failed.",)
            if cause and not set(cause.evidence).isdisjoint(anomaly.evidence):
                return Reading("path", "", why, anomaly.evidence, word="Failed job")
            for one in self._rejected.get(anomaly.asset, ()):
                if one.evidence == anomaly.evidence[:1]:
                    role: Role = "symptom" if one.on_path and not self.diagnosis.overruled else "rejected"
                    return Reading(role, Kind.JOB_FAILED.label, (*why, one.reason), one.evidence)
        if not signals and urn in self._investigated and urn not in self._gaps:
            if self.diagnosis.verdict == "inconclusive":
                return Reading("unknown", "rows examined", ("Its rows were examined, which settled nothing.",))
            return Reading(
                "ok", "rows examined", ("Its rows were examined, and no fault was found that moves the number.",)
            )
        if not signals:
            return Reading("unknown", "no signal", () if urn in self._gaps else ("Nothing was observed of it.",))
        if any(signal.status == "anomalous" for signal in signals):
            return Reading("unknown", "", ("Today's rules find an anomaly that this diagnosis does not list.",))
        signals.sort(key=lambda signal: signal.kind not in self._blamed)
        good = tuple(signal.evidence for signal in signals if signal.evidence)[:MOST_GOOD]
        if urn in self._gaps:
            return Reading("unknown", "partly seen", (), good, fine=True)
        seen = f"{len(signals)} signal{'s' if len(signals) > 1 else ''}"
        return Reading("ok", seen, (f"No anomaly was found ({seen} inspected).",), good, fine=True)


def _fault(finding: Cause | Rejected, *, capital: bool = False) -> str:
    label = finding.kind.label
    if capital:
        label = label[0].upper() + label[1:]
    return f"{label} ({finding.column})" if finding.column else label


def _reach(consumer: Consumer) -> list[str]:
    columns = f", in {', '.join(consumer.columns[:MOST_SAID])}" if consumer.columns else ""
    reached = "reached" if consumer.certainty == "affected" else "may have reached"
    ranked = f"Its severity is {consumer.severity}. {consumer.reason}"
    if consumer.stale:
        return [f"It is stale. {consumer.stale}", ranked]
    return [line for line in (f"The bad data {reached} it{columns}.", consumer.doubt, ranked) if line]

"""Runs a gate case through the real gateway, over HTTP, against a sandbox catalog of its own."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from evaluation.gate.cases import Case, Key, Scenario, generate
from evaluation.gate.outcomes import Check, GateOutcome
from evaluation.gate.planting import Expected
from evaluation.gate.report import describe_finding
from evaluation.sandbox import Sandbox
from lineage.core.observations import Held
from lineage.core.snapshot import Asset
from lineage.core.times import iso
from lineage.gate.result import GateFinding, GateResult
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.gate.checking import Gatekeeper
from lineage.signals.policy import DiagnosisPolicy


class Holds(Memory):
    def __init__(self, active: Sequence[Held]) -> None:
        super().__init__()
        self.active = active

    def holds(self, assets: Collection[Asset]) -> Sequence[Held]:
        return [hold for hold in self.active if any(hold.asset in asset.urns for asset in assets)]


def answer(scenario: Scenario) -> list[GateResult]:
    """Takes the scenario alone, so the key cannot reach the catalog or the gate."""
    at = scenario.approved_at

    def gatekeeper(catalog: Catalog, holds: Sequence[Held]) -> Gatekeeper:
        return Gatekeeper(Investigator(catalog, DiagnosisPolicy(), memory=Holds(holds)), scenario.policy)

    with Sandbox(clock=lambda: at / 1000) as sandbox, Catalog(CatalogSettings(sandbox.url)) as catalog:
        sandbox.load_records(scenario.before)
        keeper = gatekeeper(catalog, ())
        baselines = [keeper.baseline(keeper.find(old), at=at, previous=None)[0] for old, _ in scenario.versions]
        at = scenario.checked_at
        sandbox.load_records(scenario.after)
        keeper = gatekeeper(catalog, scenario.holds)
        return [
            keeper.check(keeper.find(new), baseline, at=at, exemptions=())[2]
            for (_, new), baseline in zip(scenario.versions, baselines, strict=True)
        ]


def grade(case: Case) -> tuple[GateOutcome, list[GateResult]]:
    """A crash is a wrong answer, and does not cost the rest of the run."""
    try:
        results = answer(case.scenario)
    except Exception as error:
        crash = f"{type(error).__name__}: {error}"[:300]
        at = iso(case.scenario.checked_at)
        results = [GateResult(model=new, verdict="error", summary=crash, at=at) for _, new in case.scenario.versions]
    return GateOutcome(case.number, case.change, tuple(map(judge, case.keys, results))), results


def judge(key: Key, result: GateResult) -> Check:
    expected = key.expected
    findings = [replace(finding, asset=key.twins.get(finding.asset, finding.asset)) for finding in result.findings]
    reported = expected.verdict == "clear" or any(_is_expected(finding, expected) for finding in findings)
    blocks_untouched = any(finding.action == "block" and finding.asset not in key.touched for finding in findings)
    verdicts = {"headwater": result.verdict, "naive": "block" if key.schema_changed else "clear"}
    return Check(expected, verdicts, reported and not blocks_untouched, _describe_result(result))


def _is_expected(finding: GateFinding, expected: Expected) -> bool:
    if (finding.kind, finding.action) != (expected.kind, expected.verdict):
        return False
    return not expected.asset or (finding.asset, finding.column) == (expected.asset, expected.column)


def _describe_result(result: GateResult) -> str:
    if result.verdict == "error":
        return result.summary
    return ", ".join(describe_finding(finding.kind, finding.asset, finding.column) for finding in result.findings[:3])


def run_gate_case(seed: int, number: int) -> GateOutcome:
    return grade(generate(seed, number))[0]

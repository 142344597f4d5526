"""From an asset to its diagnosis: everything that is read, in order, and then the engine."""

from lineage.core.snapshot import Snapshot
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.reader import read_upstream
from lineage.signals.policy import DiagnosisPolicy


class Investigator:
    def __init__(self, catalog: Catalog, policy: DiagnosisPolicy) -> None:
        self.catalog, self.policy = catalog, policy

    def diagnose(self, urn: str, *, at: int, column: str | None = None) -> tuple[Snapshot, Diagnosis]:
        snapshot = read_upstream(self.catalog, urn, at=at)
        return snapshot, diagnose(snapshot, self.policy, column)

"""Records a model's baseline, or checks a model against it: reads what is needed, and then runs the engine."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from lineage.core.errors import LineageError
from lineage.core.observations import Change, Exemption
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import parse_time
from lineage.gate.baselines import as_baseline, describe_baseline
from lineage.gate.engine import judge, without_baseline
from lineage.gate.policy import GatePolicy, Terms
from lineage.gate.result import BaselineResult, GateFinding, GateResult
from lineage.gateways.datahub.search.model_versions import Version, find_version
from lineage.gateways.datahub.snapshots.downstream import read_downstream
from lineage.gateways.datahub.snapshots.gate import read_footprint, read_writes
from lineage.gateways.datahub.sql.history import read_definition_changes
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.repositories.policy import last_commit
from lineage.impact.engine import blast_radius

# Looking up authors and other affected models costs requests and never changes a verdict, so it is limited.
MAX_TRACED_ASSETS = 50
MAX_DOWNSTREAM_READS = 5


class Gatekeeper:
    def __init__(self, investigator: Investigator, policy: GatePolicy) -> None:
        self.investigator = investigator
        self.catalog = investigator.catalog
        self.policy = policy

    def find(self, given: str) -> Version:
        return find_version(self.catalog, given)

    def baseline(self, version: Version, *, at: int, previous: Snapshot | None) -> tuple[Snapshot, BaselineResult]:
        snapshot, terms = self._read(version, at, previous)
        if self.investigator.warehouses:
            # SQLAlchemy and the drivers are heavy, and a gate without a warehouse never needs them.
            from lineage.gateways.gate.probes import probe_for_baseline

            snapshot = probe_for_baseline(self.investigator, snapshot, terms)
        result = describe_baseline(snapshot, previous, terms)
        if previous and result.differences:
            result = describe_baseline(self._with_authors(snapshot, previous, result.differences), previous, terms)
        return as_baseline(snapshot), result

    def check(
        self, version: Version, baseline: Snapshot | None, *, at: int, exemptions: Iterable[Exemption] = ()
    ) -> tuple[Snapshot, Terms, GateResult]:
        snapshot, terms = self._read(version, at, baseline)
        holds = self.investigator.memory.holds(snapshot.assets)
        unknown = [] if holds is not None else [Gap(snapshot.root, "Only the server knows of holds.")]
        snapshot = replace(
            snapshot,
            holds=tuple(sorted(holds or ())),
            exemptions=tuple(sorted(exemptions)),
            gaps=(*snapshot.gaps, *unknown),
        )
        if baseline is None:
            return snapshot, terms, without_baseline(snapshot, terms)
        if baseline.probes:
            from lineage.gateways.gate.probes import probe_for_check

            snapshot = probe_for_check(self.investigator, snapshot, baseline, terms)
        result = judge(baseline, snapshot, terms)
        if any(finding.kind != "unprofiled" for finding in result.findings):
            snapshot = self._with_authors(snapshot, baseline, result.findings)
            result = self._with_other_models(judge(baseline, snapshot, terms), at)
        return snapshot, terms, result

    def _read(self, version: Version, at: int, baseline: Snapshot | None) -> tuple[Snapshot, Terms]:
        signals = self.investigator.policy.signals
        snapshot = read_footprint(self.catalog, version.urn, at=at, baseline=baseline, policy=signals)
        return snapshot, self.policy.terms(version.urn, version.groups, signals.ingestion_accounts)

    def _with_authors(self, snapshot: Snapshot, baseline: Snapshot, findings: Sequence[GateFinding]) -> Snapshot:
        """Adds who changed the assets with findings: in DataHub, in their SQL, and in git."""
        seen_at: dict[str, int] = {}
        for finding in findings:
            if finding.kind not in ("hold", "unprofiled"):
                # Evidence is dated in whole seconds, so the rest of that second is included.
                seen_at.setdefault(finding.asset, parse_time(finding.evidence[0].at) + 999)
        traced = set(list(seen_at)[:MAX_TRACED_ASSETS])
        assets = [asset for asset in snapshot.assets if asset.urn in traced]
        repositories = self.investigator.repositories
        base = self.investigator.base
        commits = [last_commit(repositories, asset, at=seen_at[asset.urn], base=base) for asset in assets]
        changes = [
            *read_writes(self.catalog, assets),
            *read_definition_changes(self.catalog, assets, since=baseline.at, at=snapshot.at),
            *(commit for commit in commits if isinstance(commit, Change)),
        ]
        changes.sort(key=lambda change: (change.asset, change.at, change.type, change.actor))
        return replace(snapshot, changes=tuple(changes))

    def _with_other_models(self, result: GateResult, at: int) -> GateResult:
        """Adds to each finding the other models downstream of its asset."""
        urns = list(dict.fromkeys(finding.asset for finding in result.findings))[:MAX_TRACED_ASSETS]
        models = self._find_other_models(urns, result.model, at)
        findings = (replace(finding, other_models=models.get(finding.asset, ())) for finding in result.findings)
        return replace(result, findings=tuple(findings))

    def _find_other_models(self, urns: Sequence[str], model: str, at: int) -> dict[str, tuple[str, ...]]:
        """A snapshot of one asset's downstream is reused for every later asset that it contains."""
        signals = self.investigator.policy.signals
        snapshots: list[Snapshot] = []
        reads = 0
        models = {}
        for urn in urns:
            with suppress(LineageError):
                snapshot = _first_containing(snapshots, urn)
                if snapshot is None and reads < MAX_DOWNSTREAM_READS and urn != model:
                    reads += 1
                    snapshot = read_downstream(self.catalog, urn, at=at, policy=signals, progress=lambda step: None)
                    snapshots.append(snapshot)
                if snapshot:
                    models[urn] = tuple(other for other in self._models_below(snapshot, urn) if other != model)
        return models

    def _models_below(self, snapshot: Snapshot, urn: str) -> tuple[str, ...]:
        root = next(asset.urn for asset in snapshot.assets if urn in asset.urns)
        radius = blast_radius(replace(snapshot, root=root), self.investigator.policy)
        return tuple(sorted(model.asset for model in radius.models))


def _first_containing(snapshots: Sequence[Snapshot], urn: str) -> Snapshot | None:
    for snapshot in snapshots:
        if any(urn in asset.urns for asset in snapshot.assets):
            return snapshot
    return None

"""From a model to its baseline or its verdict: everything that is read, in order, and then the engine."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from lineage.core.errors import LineageError
from lineage.core.observations import Change, Exemption
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import parse_time
from lineage.gate.baselines import as_baseline, describe
from lineage.gate.engine import judge, without_baseline
from lineage.gate.policy import GatePolicy, Terms
from lineage.gate.result import BaselineResult, GateFinding, GateResult
from lineage.gateways.datahub.consumers import read_downstream
from lineage.gateways.datahub.models import Version, find_version
from lineage.gateways.datahub.snapshots.gate import read_footprint, read_writes
from lineage.gateways.datahub.sql.predicates import read_definition_changes
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.repositories.policy import last_commit
from lineage.impact.engine import blast_radius

# Authors and other models cost requests, and never change a verdict.
MOST_TRACED = 50
MOST_MAPPED = 5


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
        result = describe(snapshot, previous, terms)
        if previous and result.differences:
            result = describe(self._with_authors(snapshot, previous, result.differences), previous, terms)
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
            result = self._with_neighbours(judge(baseline, snapshot, terms), at)
        return snapshot, terms, result

    def _read(self, version: Version, at: int, baseline: Snapshot | None) -> tuple[Snapshot, Terms]:
        signals = self.investigator.policy.signals
        snapshot = read_footprint(self.catalog, version.urn, at=at, baseline=baseline, policy=signals)
        return snapshot, self.policy.terms(version.urn, version.groups, signals.ingestion_accounts)

    def _with_authors(self, snapshot: Snapshot, baseline: Snapshot, findings: Sequence[GateFinding]) -> Snapshot:
        seen: dict[str, int] = {}
        for finding in (one for one in findings if one.kind not in ("hold", "unprofiled")):
            seen.setdefault(finding.asset, parse_time(finding.evidence[0].at) + 999)
        traced = set(list(seen)[:MOST_TRACED])
        assets = [asset for asset in snapshot.assets if asset.urn in traced]
        repositories = self.investigator.repositories
        base = self.investigator.base
        commits = [last_commit(repositories, asset, at=seen[asset.urn], base=base) for asset in assets]
        changes = [
            *read_writes(self.catalog, assets),
            *read_definition_changes(self.catalog, assets, since=baseline.at, at=snapshot.at),
            *(one for one in commits if isinstance(one, Change)),
        ]
        changes.sort(key=lambda one: (one.asset, one.at, one.type, one.actor))
        return replace(snapshot, changes=tuple(changes))

    def _with_neighbours(self, result: GateResult, at: int) -> GateResult:
        """The other models below each finding. One reading from the top of a path serves all that lies on it."""
        policy = self.investigator.policy
        below = list[Snapshot]()
        tries = 0
        models: dict[str, tuple[str, ...]] = {}
        for urn in list(dict.fromkeys(one.asset for one in result.findings))[:MOST_TRACED]:
            with suppress(LineageError):
                known = next((one for one in below if any(urn in asset.urns for asset in one.assets)), None)
                if known is None and tries < MOST_MAPPED and urn != result.model:
                    tries += 1
                    known = read_downstream(self.catalog, urn, at=at, policy=policy.signals, progress=lambda step: None)
                    below.append(known)
                models[urn] = (
                    tuple(one for one in self._models_below(known, urn) if one != result.model) if known else ()
                )
        findings = (replace(one, other_models=models.get(one.asset, ())) for one in result.findings)
        return replace(result, findings=tuple(findings))

    def _models_below(self, snapshot: Snapshot, urn: str) -> tuple[str, ...]:
        root = next(asset.urn for asset in snapshot.assets if urn in asset.urns)
        radius = blast_radius(replace(snapshot, root=root), self.investigator.policy)
        return tuple(sorted(one.asset for one in radius.models))

"""For one asset and one check: the evidence against it, or none."""

from collections import defaultdict
from collections.abc import Iterator

from lineage.core import reproduce
from lineage.core.evidence import Evidence
from lineage.core.observations import Held
from lineage.core.snapshot import Asset, Governance, Snapshot
from lineage.core.times import format_time, iso
from lineage.core.urns import entity_type, name_of
from lineage.trust.policy import TrustPolicy

# Where ingestion and people write each type's description.
DESCRIBED_IN = {
    "dataset": ("datasetProperties", "editableDatasetProperties"),
    "dataJob": ("dataJobInfo", "editableDataJobProperties"),
    "chart": ("chartInfo", "editableChartProperties"),
    "dashboard": ("dashboardInfo", "editableDashboardProperties"),
    "mlFeature": ("mlFeatureProperties", "editableMlFeatureProperties"),
    "mlPrimaryKey": ("mlPrimaryKeyProperties", "editableMlPrimaryKeyProperties"),
    "mlModel": ("mlModelProperties", "editableMlModelProperties"),
    "mlModelGroup": ("mlModelGroupProperties", "editableMlModelGroupProperties"),
}
ABSENCE_NOTES = {"missing": ": DataHub knows it only from lineage", "deleted": ": it was deleted from DataHub"}


class Facts:
    def __init__(self, snapshot: Snapshot, policy: TrustPolicy) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._at = iso(snapshot.at)
        self._governance = {entity.urn: entity for entity in snapshot.governance}
        self._holds: dict[str, list[Held]] = defaultdict(list)
        for hold in snapshot.holds:
            self._holds[hold.asset].append(hold)

    def unowned(self, asset: Asset) -> Iterator[Evidence]:
        if not asset.owners:
            yield self._cite_missing(asset, ("ownership",), "owners", "an owner", "has no owner")

    def sensitive_unowned(self, asset: Asset) -> Iterator[Evidence]:
        if not asset.owners and (labelled := self._why_sensitive(asset)):
            label, aspects = labelled
            yield self._cite_missing(asset, ("ownership",), "owners", "an owner", f"{label} and has no owner", aspects)

    def no_steward(self, asset: Asset) -> Iterator[Evidence]:
        types = {kind for entity in self._governance_of(asset) for kind in entity.owner_types}
        if types.isdisjoint(self._policy.steward_types) and (labelled := self._why_sensitive(asset)):
            label, aspects = labelled
            observed = ", ".join(sorted(map(name_of, types - {"NONE", "CUSTOM"}))) or "none"
            fact = f"{label} and has no data steward"
            yield self._cite_missing(asset, ("ownership",), "owners.type", "a data steward", fact, aspects, observed)

    def undescribed(self, asset: Asset) -> Iterator[Evidence]:
        if not any(entity.described for entity in self._governance_of(asset)):
            yield self._cite_missing(
                asset, DESCRIBED_IN[asset.type], "description", "a description", "has no description"
            )

    def no_lineage(self, asset: Asset) -> Iterator[Evidence]:
        fact = "has no upstream lineage in DataHub"
        if not self._snapshot.complete or self._snapshot.left_out:
            fact = "has no upstream lineage that this walk reached"
        command = "; ".join(map(reproduce.show_parents, asset.urns))
        summary = f"{asset.name} {fact}"
        yield Evidence(asset.urn, "lineage", "upstream", "none", "an upstream asset", command, summary, self._at)

    def unhealthy(self, asset: Asset) -> Iterator[Evidence]:
        name = asset.name
        troubles = [trouble for entity in self._governance_of(asset) for trouble in entity.troubles]
        for trouble in troubles:
            if entity_type(trouble.urn) == "incident":
                observation = "incidentInfo", "status.state", "ACTIVE", "RESOLVED"
                command = reproduce.show_aspects(trouble.urn, "incidentInfo")
                summary = f"{name} has an active incident: {trouble.name}"
            else:
                observation = "assertionRunEvent", "result.type", "FAILURE", "SUCCESS"
                command = reproduce.show_assertion(trouble.urn, trouble.at)
                summary = f"{name} failed the check {trouble.name} at {format_time(trouble.at)}"
            yield Evidence(asset.urn, *observation, command, summary, iso(trouble.at))
        for hold in self._holds.get(asset.urn, ()):
            command = reproduce.show_holds(hold.store or hold.asset)
            summary = f"{name} is held by the recall of incident {hold.incident}"
            yield Evidence(asset.urn, "holds", "state", "active", "cleared", command, summary, iso(hold.since))

    def _governance_of(self, asset: Asset) -> list[Governance]:
        return [self._governance[urn] for urn in asset.urns if urn in self._governance]

    def _why_sensitive(self, asset: Asset) -> tuple[str, tuple[str, ...]] | None:
        """Why it is sensitive, and the aspects that show it."""
        labels = sorted({label for entity in self._governance_of(asset) for label in entity.sensitive})
        if table_labels := [name for column, name in labels if not column]:
            return f"is labelled {', '.join(table_labels)}", ("globalTags", "glossaryTerms")
        if labels:
            column, name = labels[0]
            return f"has the column {column} labelled {name}", ("schemaMetadata", "editableSchemaMetadata")
        return None

    def _cite_missing(
        self,
        asset: Asset,
        aspects: tuple[str, ...],
        field: str,
        expected: str,
        fact: str,
        also: tuple[str, ...] = (),
        observed: str = "none",
    ) -> Evidence:
        # Any sibling could have had it.
        command = "; ".join(reproduce.show_aspects(urn, *aspects, *also) for urn in asset.urns)
        summary = f"{asset.name} {fact}{ABSENCE_NOTES.get(asset.presence, '')}"
        return Evidence(asset.urn, ", ".join(aspects), field, observed, expected, command, summary, self._at)

"""What DataHub shows of earlier grades, whoever wrote them."""

from collections.abc import Collection, Sequence

from incidents.integrations.datahub.plans.read_back import property_urn
from incidents.trust.plans import BASIS, GRADE, TAGS, Shown
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.labels import find_labels
from lineage.trust.facts import DESCRIBED_IN


def read_shown(catalog: Catalog, urns: Collection[str]) -> dict[str, Shown]:
    """Leaves out what cannot be written to: an entity that is absent or unreadable, and a run, which takes no tags."""

    def read(chunk: Sequence[str]) -> dict[str, Json]:
        kind = entity_type(chunk[0])
        wanted = {f"{kind}Key": 0, "status": 0, "globalTags": 0, "structuredProperties": 0}
        return catalog.permitted_aspects(kind, dict.fromkeys(chunk, wanted))[0]

    by_type = (sorted(urn for urn in urns if entity_type(urn) == kind) for kind in DESCRIBED_IN)
    batches = catalog.each(read, [chunk for same_type in by_type for chunk in chunks(same_type)])
    live = {urn: one for batch in batches for urn, one in batch.items() if not _field(one, "status", "removed")}
    tags = {urn: {one["tag"] for one in _field(aspects, "globalTags", "tags")} for urn, aspects in live.items()}
    ours = {tag.tag for tag in TAGS}
    others, _ = find_labels(catalog, set[str]().union(*tags.values()) - ours, [tag.name for tag in TAGS])
    ids = {property_urn(one): one for one in (GRADE, BASIS)}
    return {
        urn: Shown(
            frozenset(tag for tag in tags[urn] if tag in ours or tag in others),
            {
                ids[one["propertyUrn"]]: tuple(value.get("string") for value in one["values"])
                for one in _field(aspects, "structuredProperties", "properties")
                if one["propertyUrn"] in ids
            },
        )
        for urn, aspects in live.items()
    }


def _field(aspects: Json, aspect: str, field: str) -> Sequence[Json]:
    found: Sequence[Json] = aspects.get(aspect, {}).get("value", {}).get(field) or ()
    return found

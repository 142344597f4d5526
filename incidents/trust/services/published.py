"""What DataHub shows of earlier grades, whoever wrote them."""

from collections.abc import Collection, Sequence

from incidents.integrations.datahub.plans.read_back import property_urn
from incidents.trust.plans import BASIS, GRADE, TAGS, PublishedGrade
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.graph.labels import find_labels
from lineage.trust.facts import DESCRIBED_IN


def read_published_grades(catalog: Catalog, urns: Collection[str]) -> dict[str, PublishedGrade]:
    """Leaves out what cannot be written to: an entity that is absent or unreadable, and a run, which takes no tags."""
    entities = _read_entities(catalog, urns)
    tags_by_urn = {urn: _tags(aspects) for urn, aspects in entities.items()}
    all_tags = set[str]().union(*tags_by_urn.values())
    our_tags = {tag.tag for tag in TAGS}
    # Tags that someone else made under the names of ours.
    namesakes, _ = find_labels(catalog, all_tags - our_tags, [tag.name for tag in TAGS])
    grade_tags = frozenset(our_tags).union(namesakes)
    return {
        urn: PublishedGrade(grade_tags & tags_by_urn[urn], _grade_properties(aspects))
        for urn, aspects in entities.items()
    }


def _read_entities(catalog: Catalog, urns: Collection[str]) -> dict[str, Json]:
    """The aspects of each entity that exists and is not soft-deleted."""

    def read(chunk: Sequence[str]) -> dict[str, Json]:
        kind = entity_type(chunk[0])
        wanted = {f"{kind}Key": 0, "status": 0, "globalTags": 0, "structuredProperties": 0}
        return catalog.permitted_aspects(kind, dict.fromkeys(chunk, wanted))[0]

    requests: list[Sequence[str]] = []
    for kind in DESCRIBED_IN:
        requests += chunks(sorted(urn for urn in urns if entity_type(urn) == kind))
    entities: dict[str, Json] = {}
    for batch in catalog.map_concurrently(read, requests):
        entities |= batch
    return {urn: aspects for urn, aspects in entities.items() if not _field(aspects, "status", "removed")}


def _tags(aspects: Json) -> set[str]:
    return {association["tag"] for association in _field(aspects, "globalTags", "tags")}


def _grade_properties(aspects: Json) -> dict[str, tuple[object, ...]]:
    ids_by_urn = {property_urn(property_id): property_id for property_id in (GRADE, BASIS)}
    properties = {}
    for assignment in _field(aspects, "structuredProperties", "properties"):
        property_id = ids_by_urn.get(assignment["propertyUrn"])
        if property_id:
            properties[property_id] = tuple(value.get("string") for value in assignment["values"])
    return properties


def _field(aspects: Json, aspect: str, field: str) -> Sequence[Json]:
    value: Sequence[Json] = aspects.get(aspect, {}).get("value", {}).get(field) or ()
    return value

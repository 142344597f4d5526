"""What one asset is made from, without walking further."""

from lineage.core.errors import CatalogError
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.neighbours import read_neighbours

JOB_TYPES = ("dataJob", "dataProcessInstance")


def read_inputs(catalog: Catalog, urn: str) -> tuple[set[str], set[str]]:
    """The entities that the asset reads, and those that stand for the asset: itself, its siblings, a job's outputs."""
    entity = read_entities(catalog, [urn])[urn]
    members = [entity, *read_entities(catalog, entity.twins).values()]
    inputs = _read_parents(catalog, [member.urn for member in members]).union(*(member.upstreams for member in members))
    if entity_type(urn) not in JOB_TYPES:
        inputs |= _read_parents(catalog, sorted(parent for parent in inputs if entity_type(parent) in JOB_TYPES))
    own = {urn, *entity.twins, *entity.outputs}
    return inputs - own, own


def _read_parents(catalog: Catalog, urns: list[str]) -> set[str]:
    results = read_neighbours(catalog, urns, "UPSTREAM")
    if shortfall := next((result.shortfall for result in results if result.shortfall), None):
        raise CatalogError(shortfall)
    return set().union(*(result.linked for result in results))

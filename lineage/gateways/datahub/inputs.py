"""What one asset is made from, without walking further."""

from lineage.core.errors import CatalogError
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.neighbours import read_neighbours

RUNS = ("dataJob", "dataProcessInstance")


def read_inputs(catalog: Catalog, urn: str) -> tuple[set[str], set[str]]:
    """The entities that it reads, and those that are itself: its siblings, or what a job writes."""
    entity = read_entities(catalog, [urn])[urn]
    members = [entity, *read_entities(catalog, entity.twins).values()]
    inputs = _parents(catalog, [one.urn for one in members]).union(*(one.upstreams for one in members))
    if entity_type(urn) not in RUNS:
        inputs |= _parents(catalog, sorted(one for one in inputs if entity_type(one) in RUNS))
    own = {urn, *entity.twins, *entity.outputs}
    return inputs - own, own


def _parents(catalog: Catalog, urns: list[str]) -> set[str]:
    found = read_neighbours(catalog, urns, "UPSTREAM")
    if shortfall := next((one.shortfall for one in found if one.shortfall), None):
        raise CatalogError(shortfall)
    return set().union(*(one.linked for one in found))

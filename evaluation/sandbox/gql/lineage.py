"""Fields that read the graph index: `lineage`, `relationships` and `searchAcrossLineage`."""

from typing import Literal

from evaluation.sandbox.errors import BadArgument, Unhandled
from evaluation.sandbox.gql.fields import Arguments, Context, Field, Types, computed, constant, fields
from evaluation.sandbox.gql.kinds import as_entity, entity_at, entity_type_named
from evaluation.sandbox.gql.search import SearchInput, as_filter, facets, window
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.release import page_size
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.catalog import Catalog
from evaluation.sandbox.store.filters import Criterion, Filter, narrowed
from evaluation.sandbox.store.lineage import MAX_HOPS, Neighbour, OneHop, reachable
from evaluation.sandbox.store.queries import matches_everything

CACHE_SECONDS = 600
# Above this many hits DataHub may skip the search index, and with it the check for deleted entities.
LIGHTNING_THRESHOLD = 300
DEGREES = ("1", "2", "3+")
Direction = Literal["UPSTREAM", "DOWNSTREAM"]


class LineageInput(Arguments, frozen=True, kw_only=True):
    direction: Direction
    start: int = 0
    count: int = 100
    separate_siblings: bool = False
    include_ghost_entities: bool = False


class LineageArguments(Arguments, frozen=True, kw_only=True):
    input: LineageInput


def lineage(urn: str, arguments: LineageArguments, context: Context) -> Json:
    params = arguments.input
    catalog = context.catalog
    if params.start < 0:
        raise Unhandled(f"Failed to fetch lineage for {urn}")
    hop = OneHop(
        catalog.graph, catalog.primary, upstream=params.direction == "UPSTREAM", ghosts=params.include_ghost_entities
    )
    if params.separate_siblings:
        page = hop.separate(urn, params.start, params.count)
    else:
        page = hop.merged(urn, params.start, params.count, set())
    relationships = [{"from": urn, "to": neighbour} for neighbour in page.neighbours]
    counts = {"start": page.start, "count": page.count, "total": page.total, "filtered": page.filtered}
    return {**counts, "relationships": relationships}


class RelationshipsInput(Arguments, frozen=True, kw_only=True):
    types: list[str]
    direction: Literal["INCOMING", "OUTGOING"]
    start: int = 0
    count: int = 100
    # Accepted, but the resolver for assets is built without the service that would apply it.
    include_soft_delete: bool = True


class RelationshipsArguments(Arguments, frozen=True, kw_only=True):
    input: RelationshipsInput


def related(catalog: Catalog, urn: str, names: list[str], *, outgoing: bool) -> list[tuple[str, str]]:
    """(relationship, URN), deleted and missing entities included. No names means every relationship."""
    edges = catalog.graph.edges(urn, outgoing=outgoing)
    wanted = [edge for edge in edges if not names or edge.name in names]
    return [(edge.name, edge.destination if outgoing else edge.source) for edge in wanted]


def relationships(urn: str, arguments: RelationshipsArguments, context: Context) -> Json:
    params = arguments.input
    neighbours = related(context.catalog, urn, params.types, outgoing=params.direction == "OUTGOING")
    page = window(neighbours, params.start, params.count)
    page["relationships"] = [
        {"type": name, "entity": other, "direction": params.direction} for name, other in page["items"]
    ]
    return page | {"count": len(page["items"])}


class ImpactInput(SearchInput, frozen=True, kw_only=True):
    urn: str
    direction: Direction
    query: str = "*"


class ImpactArguments(Arguments, frozen=True, kw_only=True):
    input: ImpactInput


def cached_lineage(
    catalog: Catalog, urn: str, *, upstream: bool, max_hops: int, seconds: float = CACHE_SECONDS
) -> tuple[list[Neighbour], bool]:
    urns.parse(urn)
    return catalog.cached(
        ("lineage", urn, upstream, max_hops),
        seconds,
        lambda: reachable(catalog.graph, urn, upstream=upstream, max_hops=max_hops),
    )


def search_across_lineage(_: None, arguments: ImpactArguments, context: Context) -> Json:
    params = arguments.input
    catalog = context.catalog
    urns.parse(params.urn)
    reached, was_cached = _walk(catalog, params)
    hits = _hits(reached, params)
    where = _without_degrees(params.where())
    is_lightning = len(hits) > LIGHTNING_THRESHOLD and _is_plain(params, where)
    if is_lightning:
        matches = list(hits)
    else:
        matches = catalog.search.find(
            {urns.referenced_entity(urn).name for urn in hits},
            query=params.query,
            where=narrowed(where, Criterion("urn", list(hits))),
            sort=params.sort(),
            include_removed=params.search_flags.include_soft_deleted,
        )
    page = matches[max(0, params.start) :][: page_size(params.count)]
    return {
        "start": params.start,
        "count": page_size(params.count),
        "total": len(matches),
        "found": matches,
        "flags": params.search_flags,
        "cached": was_cached,
        "lineageSearchPath": "LIGHTNING" if is_lightning else "TORTOISE",
        "searchResults": [
            {"entity": urn, "from": params.urn, "hits": hits[urn]} for urn in page if catalog.primary.exists(urn)
        ],
    }


def _walk(catalog: Catalog, params: ImpactInput) -> tuple[list[Neighbour], bool]:
    """The entities reached, and whether they came from the cache. The `degree` filters of all groups limit the hops."""
    degrees = set(_degrees(as_filter(params.or_filters)))
    max_hops = int(max(degrees)) if degrees and degrees <= {"1", "2"} else MAX_HOPS
    upstream = params.direction == "UPSTREAM"
    if params.search_flags.skip_cache:
        return reachable(catalog.graph, params.urn, upstream=upstream, max_hops=max_hops), False
    return cached_lineage(catalog, params.urn, upstream=upstream, max_hops=max_hops)


def _degrees(where: Filter) -> list[str]:
    criteria = [criterion for group in where for criterion in group if criterion.field == "degree"]
    return [value for criterion in criteria for value in criterion.values]


def _without_degrees(where: Filter) -> Filter:
    return [[criterion for criterion in group if criterion.field != "degree"] for group in where]


def _is_plain(params: ImpactInput, where: Filter) -> bool:
    return matches_everything(params.query) and not any(where) and not params.sort()


def _hits(reached: list[Neighbour], params: ImpactInput) -> dict[str, list[Neighbour]]:
    """A column is reported as its dataset. Only the first group's `degree` filter is applied."""
    degrees = _degrees(params.where()[:1])
    for value in degrees:
        if value not in DEGREES:
            raise BadArgument(f"{value} is not a valid filter value for degree filters")
    types = {entity_type_named(name) for name in params.types}
    hits: dict[str, list[Neighbour]] = {}
    for neighbour in reached:
        urn = urns.parse(neighbour.urn)[1][0] if urns.type_of(neighbour.urn) == "schemaField" else neighbour.urn
        is_wanted = urns.type_of(urn) in types if types else urns.type_of(urn) != "query"
        if is_wanted and (not degrees or DEGREES[min(neighbour.degree, 3) - 1] in degrees):
            hits.setdefault(urn, []).append(neighbour)
    return hits


def _impact_facets(results: Json, arguments: Arguments, context: Context) -> list[Json]:
    degrees = [{"value": degree, "count": 0} for degree in DEGREES]
    first = {"field": "degree", "displayName": "Degree of Dependencies", "aggregations": degrees}
    return [first, *facets(results, arguments, context)]


def _path(start: str, neighbour: Neighbour) -> Json:
    return {"path": [as_entity(urn) for urn in neighbour.path(start)]}


LINEAGE = Field(lineage, "EntityLineageResult", LineageArguments)
RELATIONSHIPS = Field(relationships, "EntityRelationshipsResult", RelationshipsArguments)
SEARCH_ACROSS_LINEAGE = Field(search_across_lineage, "SearchAcrossLineageResults", ImpactArguments)

TYPES: Types = {
    "EntityLineageResult": fields("start count total filtered", relationships="LineageRelationship"),
    "LineageRelationship": fields(
        type=computed(lambda relationship: relationship["to"].edge.name),
        entity=computed(lambda relationship: as_entity(relationship["to"].urn), "Entity"),
        degree=constant(1),
        createdOn=computed(lambda relationship: relationship["to"].edge.created_on),
        updatedOn=computed(lambda relationship: relationship["to"].edge.updated_on),
        createdActor=computed(lambda relationship: as_entity(relationship["to"].edge.created_actor), "Entity"),
        updatedActor=computed(lambda relationship: as_entity(relationship["to"].edge.updated_actor), "Entity"),
        isManual=computed(lambda relationship: relationship["to"].edge.is_manual),
        paths=computed(lambda relationship: [_path(relationship["from"], relationship["to"])], "EntityPath"),
    ),
    "EntityPath": fields(path="Entity"),
    "EntityRelationshipsResult": fields("start count total", relationships="EntityRelationship"),
    "EntityRelationship": fields("type direction", entity=entity_at("entity")),
    "SearchAcrossLineageResults": fields(
        "start count total lineageSearchPath",
        isPartial=constant(False),
        freshness=computed(lambda results: {"cached": results["cached"]}, "FreshnessStats"),
        facets=Field(_impact_facets, "FacetMetadata"),
        searchResults="[SearchAcrossLineageResult!]!",
    ),
    "FreshnessStats": fields("cached"),
    "SearchAcrossLineageResult": fields(
        entity=entity_at("entity", "Entity!"),
        degree=computed(lambda result: min(hit.degree for hit in result["hits"])),
        degrees=computed(lambda result: sorted({hit.degree for hit in result["hits"]})),
        paths=computed(lambda result: [_path(result["from"], hit) for hit in result["hits"]], "EntityPath"),
    ),
}

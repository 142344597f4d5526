"""Fields that read the search index."""

import base64
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from evaluation.sandbox.errors import BadArgument, Unhandled
from evaluation.sandbox.gql.fields import Arguments, Context, Field, Types, at, computed, fields
from evaluation.sandbox.gql.kinds import KINDS, as_entity, entity_at, entity_type_named
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.release import page_size
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.filters import Criterion, Filter, narrowed
from evaluation.sandbox.store.search import Sort

# Elasticsearch neither pages nor counts beyond this.
MAX_WINDOW = 10_000
DEFAULT_TYPES = (
    "dataset",
    "dashboard",
    "chart",
    "dataFlow",
    "dataJob",
    "container",
    "notebook",
    "schemaField",
    "document",
    "mlModel",
    "mlModelGroup",
    "mlFeatureTable",
    "mlFeature",
    "mlPrimaryKey",
    "glossaryTerm",
    "glossaryNode",
    "tag",
    "role",
    "corpuser",
    "corpGroup",
    "domain",
    "dataProduct",
    "businessAttribute",
    "application",
)
VISIBLE_DOCUMENTS = (
    Criterion("state", ["UNPUBLISHED"], negated=True),
    Criterion("showInGlobalContext", ["false"], negated=True),
)
NOT_SUPERSEDED = Criterion("isLatest", ["false"], negated=True)


class FacetFilter(Arguments, frozen=True, kw_only=True):
    field: str
    values: list[str] = []
    condition: str = "EQUAL"
    negated: bool = False

    def as_criterion(self) -> Criterion:
        return Criterion(self.field, self.values, self.condition, self.negated)


class AndFilter(Arguments, frozen=True, kw_only=True):
    criteria: list[FacetFilter] = msgspec.field(default_factory=list, name="and")


def as_filter(groups: Sequence[AndFilter]) -> Filter:
    return [[facet.as_criterion() for facet in group.criteria] for group in groups]


class SortCriterion(Arguments, frozen=True, kw_only=True):
    field: str
    sort_order: Literal["ASCENDING", "DESCENDING"]

    def as_sort(self) -> Sort:
        return Sort(self.field, self.sort_order == "DESCENDING")


class SortInput(Arguments, frozen=True, kw_only=True):
    sort_criterion: SortCriterion | None = None
    sort_criteria: list[SortCriterion] = []


class SearchFlags(Arguments, frozen=True, kw_only=True):
    filter_non_latest_versions: bool = True
    fulltext: bool = True
    include_soft_deleted: bool = False
    max_agg_values: int = 20
    skip_aggregates: bool = False
    skip_cache: bool = False
    # These concern what the sandbox has none of.
    get_suggestions: bool = False
    include_hidden_lifecycle_stages: bool = False
    include_restricted: bool = False
    skip_highlighting: bool = False


class Criteria(Arguments, frozen=True, kw_only=True):
    query: str
    types: list[str] = []
    count: int = 10
    or_filters: list[AndFilter] = []
    search_flags: SearchFlags = SearchFlags()
    sort_input: SortInput | None = None

    def where(self) -> Filter:
        return as_filter(self.or_filters)

    def sort(self) -> list[Sort]:
        given = self.sort_input or SortInput()
        criteria = given.sort_criteria or ([given.sort_criterion] if given.sort_criterion else [])
        return [criterion.as_sort() for criterion in criteria]


class SearchInput(Criteria, frozen=True, kw_only=True):
    start: int = 0
    filters: list[FacetFilter] = []

    def where(self) -> Filter:
        return as_filter(self.or_filters or ([AndFilter(criteria=self.filters)] if self.filters else []))


class ScrollInput(Criteria, frozen=True, kw_only=True):
    scroll_id: str | None = None
    keep_alive: str = "5m"


class Paging(Arguments, frozen=True, kw_only=True):
    start: int = 0
    count: int = 100


class MembersInput(Paging, frozen=True, kw_only=True):
    query: str = "*"
    count: int = 20
    filters: list[FacetFilter] = []

    def as_search(self) -> SearchInput:
        return SearchInput(query=self.query, start=self.start, count=self.count, filters=self.filters)


class QueriesOrder(Arguments, frozen=True, kw_only=True):
    sort_criterion: SortCriterion = SortCriterion(field="createdAt", sort_order="DESCENDING")


class QueriesInput(Paging, frozen=True, kw_only=True):
    query: str = ""
    source: Literal["MANUAL", "SYSTEM"] | None = None
    dataset_urn: str | None = None
    or_filters: list[AndFilter] = []
    sort_input: QueriesOrder = QueriesOrder()


class SearchArguments(Arguments, frozen=True, kw_only=True):
    input: SearchInput


class ScrollArguments(Arguments, frozen=True, kw_only=True):
    input: ScrollInput


class MembersArguments(Arguments, frozen=True, kw_only=True):
    input: MembersInput = msgspec.field(default_factory=MembersInput)


class QueriesArguments(Arguments, frozen=True, kw_only=True):
    input: QueriesInput


class DocumentsArguments(Arguments, frozen=True, kw_only=True):
    input: Paging


def window(matches: Sequence[Any], start: int, count: int) -> Json:
    """One page. Its `count` is the size asked for, not the number of items."""
    count = page_size(count)
    if start < 0 or start + count > MAX_WINDOW:
        raise Unhandled(f"Search query failed: from + size must be between 0 and {MAX_WINDOW}, but was {start + count}")
    return {
        "start": start,
        "count": count,
        "total": min(len(matches), MAX_WINDOW),
        "items": matches[start : start + count],
    }


def _find(context: Context, params: Criteria, *criteria: Criterion) -> list[str]:
    types = [entity_type_named(name) for name in params.types] or DEFAULT_TYPES
    where = narrowed(params.where(), *criteria, *(VISIBLE_DOCUMENTS if "document" in types else ()))
    if params.search_flags.filter_non_latest_versions:
        where = narrowed(where, NOT_SUPERSEDED)
    return context.catalog.search.find(
        types,
        query=params.query,
        where=where,
        sort=params.sort(),
        include_removed=params.search_flags.include_soft_deleted,
        fulltext=params.search_flags.fulltext,
    )


def _search(context: Context, params: SearchInput, *criteria: Criterion) -> Json:
    matches = _find(context, params, *criteria)
    return window(matches, params.start, params.count) | {"found": matches, "flags": params.search_flags}


def scroll(_: None, arguments: ScrollArguments, context: Context) -> Json:
    """A full page always has a next one, even if that is empty."""
    params = arguments.input
    matches = _find(context, params)
    count = page_size(params.count)
    start = 0
    if params.scroll_id is not None:
        try:
            offset, last = msgspec.json.decode(base64.b64decode(params.scroll_id), type=tuple[int, str])
        except ValueError as error:
            raise BadArgument(f"Invalid scrollId: {params.scroll_id}") from error
        # Like `search_after`, it goes on from the last hit, wherever writes have moved that.
        start = matches.index(last) + 1 if last in matches else max(0, offset - 1)
    page = matches[start : start + count]
    position = msgspec.json.encode((start + count, page[-1])) if page and len(page) == count else None
    return {
        "nextScrollId": position and base64.b64encode(position).decode(),
        "count": min(count, len(matches)),
        "total": min(len(matches), MAX_WINDOW),
        "items": page,
        "found": matches,
        "flags": params.search_flags,
    }


def members(field: str) -> Field:
    """The entities of a domain or a container."""
    return Field(
        lambda urn, arguments, context: _search(context, arguments.input.as_search(), Criterion(field, [urn])),
        "SearchResults",
        MembersArguments,
    )


def product_assets(urn: str, arguments: MembersArguments, context: Context) -> Json:
    assets = (context.aspect(urn, "dataProductProperties") or {}).get("assets", ())
    return _search(
        context, arguments.input.as_search(), Criterion("urn", [asset["destinationUrn"] for asset in assets])
    )


def list_queries(_: None, arguments: QueriesArguments, context: Context) -> Json:
    params = arguments.input
    wanted = {"source": params.source, "entities": params.dataset_urn}
    where = narrowed(
        as_filter(params.or_filters), *(Criterion(name, [value]) for name, value in wanted.items() if value)
    )
    order = [params.sort_input.sort_criterion.as_sort()]
    matches = context.catalog.search.find(["query"], query=params.query, where=where, sort=order)
    return window(matches, params.start, params.count)


def related_documents(urn: str, arguments: DocumentsArguments, context: Context) -> Json:
    """Published documents, and the caller's own drafts."""
    drafts = [Criterion("state", ["UNPUBLISHED"]), Criterion("owners", [context.caller.actor])]
    where = [[Criterion("relatedAssets", [urn]), *state] for state in ([Criterion("state", ["PUBLISHED"])], drafts)]
    matches = context.catalog.search.find(["document"], where=where, sort=[Sort("lastModifiedAt", descending=True)])
    return window(matches, arguments.input.start, arguments.input.count)


def facets(results: Json, _: Arguments, context: Context) -> list[Json]:
    flags: SearchFlags = results["flags"]
    if flags.skip_aggregates or not results["found"]:
        return []
    entity_types = map(urns.type_of, results["found"])
    types = Counter(KINDS[name][1] for name in entity_types if name in KINDS)
    hidden = {criterion.field for criterion in VISIBLE_DOCUMENTS}
    counts = {("_entityType", "Type"): types, **context.catalog.search.facets(results["found"])}
    return [
        {
            "field": field,
            "displayName": title,
            "aggregations": [{"value": value, "count": n} for value, n in counter.most_common(flags.max_agg_values)],
        }
        for (field, title), counter in counts.items()
        if field not in hidden
    ]


def _hits(results: Json, _: Arguments, context: Context) -> list[Json]:
    """The index may still list an entity that is gone; it is dropped from the page, but not from `total`."""
    return [{"entity": urn} for urn in results["items"] if context.catalog.primary.exists(urn)]


def _facet_entity(aggregation: Json) -> str | None:
    try:
        urns.referenced_entity(aggregation["value"])
    except BadArgument:
        return None
    return as_entity(aggregation["value"])


SEARCH = Field(lambda _, arguments, context: _search(context, arguments.input), "SearchResults", SearchArguments)
SCROLL = Field(scroll, "ScrollResults", ScrollArguments)
LIST_QUERIES = Field(list_queries, "ListQueriesResult", QueriesArguments)
PRODUCT_ASSETS = Field(product_assets, "SearchResults", MembersArguments)
RELATED_DOCUMENTS = Field(related_documents, "RelatedDocumentsResult", DocumentsArguments)
RESULTS = fields("count total", searchResults=Field(_hits, "[SearchResult!]!"), facets=Field(facets, "FacetMetadata"))

TYPES: Types = {
    "SearchResults": RESULTS | fields("start"),
    "ScrollResults": RESULTS | fields("nextScrollId"),
    "SearchResult": fields(entity=entity_at("entity", "Entity!")),
    "FacetMetadata": fields("field displayName", aggregations="AggregationMetadata"),
    "AggregationMetadata": fields("value count displayName", entity=computed(_facet_entity, "Entity")),
    "ListQueriesResult": fields("start count total", queries=at("items", "QueryEntity")),
    "RelatedDocumentsResult": fields("start count total", documents=at("items", "Document")),
}

"""The search index: text, filters, order and facets over the documents of several entity types."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from evaluation.sandbox.model.registry import ENTITIES, EntitySpec
from evaluation.sandbox.model.urns import type_of
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store import queries
from evaluation.sandbox.store.documents import Documents
from evaluation.sandbox.store.filters import Criterion, Filter, check_conditions, matches

# What `*` is ranked by.
WEIGHTS = {
    "hasActiveIncidents": 2.0,
    "hasDescription": 1.25,
    "hasOwners": 1.25,
    "hasDomain": 1.1,
    "hasGlossaryTerms": 1.1,
    "hasTags": 1.1,
    "hasRowCount": 1.05,
    "hasColumnCount": 1.05,
    "deprecated": 0.25,
}


class Sort(msgspec.Struct, frozen=True):
    field: str
    descending: bool = False


class SearchIndex:
    def __init__(self) -> None:
        self._documents = {entity.name: Documents(entity) for entity in ENTITIES.values()}

    def put(self, entity: EntitySpec, urn: str, aspect: str, value: Json | None) -> None:
        self._documents[entity.name].put(urn, aspect, value)

    def field(self, urn: str, name: str) -> list[Any]:
        return self._documents[ENTITIES[type_of(urn).lower()].name].field(urn, name)

    def find(
        self,
        types: Iterable[str],
        *,
        query: str = "*",
        where: Filter = (),
        sort: Sequence[Sort] = (),
        include_removed: bool = False,
        fulltext: bool = True,
    ) -> list[str]:
        """Every match, best first, or in the order asked for. Ties go by URN."""
        queries.check_query(query)
        check_conditions(where)
        where = _filter_in_index_terms(where)
        include_removed |= any(criterion.name == "removed" for group in where for criterion in group)
        everything = queries.matches_everything(query)
        scores: queries.Scores = {}
        for entity_type in dict.fromkeys(types):
            documents = self._documents[entity_type]
            if not documents.aspects:
                continue
            hits = None if everything else queries.scores(documents, query, fulltext=fulltext)
            for urn in _filtered(documents, hits, where, include_removed=include_removed):
                scores[urn] = 0.0 if sort else _score(documents, urn, hits)
        urns = sorted(scores, key=lambda urn: (-scores[urn], urn))
        for order in reversed(sort):
            urns = self._sorted(urns, order)
        return urns

    def _sorted(self, urns: list[str], order: Sort) -> list[str]:
        """Entities without the field come last, in both directions."""
        name = order.field.removesuffix(".keyword")
        keys = {}
        for urn in urns:
            if values := self.field(urn, name):
                keys[urn] = _sort_key(values[0], order)
        without_field = [urn for urn in urns if urn not in keys]
        return sorted(keys, key=keys.__getitem__, reverse=order.descending) + without_field

    def facets(self, urns: Sequence[str]) -> dict[tuple[str, str], Counter[str]]:
        """Counts of each value, by (field, display name)."""
        counts: dict[tuple[str, str], Counter[str]] = {}
        for urn in urns:
            documents = self._documents[ENTITIES[type_of(urn).lower()].name]
            for name, title in _facet_titles(documents, urn).items():
                values = {
                    str(value).lower() if isinstance(value, bool) else str(value)
                    for value in documents.field(urn, name)
                }
                counts.setdefault((name, title), Counter()).update(sorted(values))
        return {key: counter for key, counter in counts.items() if counter}


def _sort_key(value: Any, order: Sort) -> tuple[bool, Any]:
    if isinstance(value, int | float):
        return False, value
    return True, str(value) if order.field == "urn" or order.field.endswith(".keyword") else str(value).lower()


def _facet_titles(documents: Documents, urn: str) -> dict[str, str]:
    titles = {}
    for aspect in documents.aspects[urn]:
        for searchable in documents.entity.aspects[aspect].searchables:
            if searchable.facet:
                titles[searchable.name] = searchable.facet
    return titles


def _filtered(
    documents: Documents, hits: queries.Scores | None, where: Filter, *, include_removed: bool
) -> Iterator[str]:
    """The hits that pass the filter. `hits` is None if the query matches everything."""
    for urn in _candidates(documents, where) if hits is None else hits:
        if not include_removed and documents.aspects[urn].get("status", {}).get("removed"):
            continue
        if matches(where, partial(documents.read, urn)):
            yield urn


def _filter_in_index_terms(where: Filter) -> Filter:
    return [[_in_index_terms(criterion) for criterion in group] for group in where]


def _in_index_terms(criterion: Criterion) -> Criterion:
    if criterion.field != "_entityType":
        return criterion
    return replace(criterion, values=[value.replace("_", "").lower() for value in criterion.values])


def _candidates(documents: Documents, where: Filter) -> Collection[str]:
    """The entities that an equality in each group allows; all of them, if a group has none."""
    urns: set[str] = set()
    for group in where or [[]]:
        exact = next((criterion for criterion in group if _is_looked_up(documents, criterion)), None)
        if exact is None:
            return documents.aspects
        table = documents.by_value(exact.name)
        for value in exact.values:
            urns.update(table.get((value.strip() if exact.condition == "IEQUAL" else value).lower(), ()))
    return urns


def _is_looked_up(documents: Documents, criterion: Criterion) -> bool:
    kinds = {searchable.kind for searchable in documents.entity.searchables.get(criterion.name, ())}
    is_text = kinds.isdisjoint(("BOOLEAN", "COUNT", "DATETIME", "DOUBLE")) and "." not in criterion.name
    return is_text and criterion.condition in ("EQUAL", "IEQUAL") and not criterion.negated


def _score(documents: Documents, urn: str, hits: queries.Scores | None) -> float:
    score = 1.0 if hits is None else hits[urn]
    for name in WEIGHTS if hits is None else ("deprecated",):
        if documents.field(urn, name) == [True]:
            score *= WEIGHTS[name]
    return score

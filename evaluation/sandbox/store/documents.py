"""The search index's view of each entity: its searchable fields, as of the last change that was indexed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evaluation.sandbox.model.registry import EntitySpec, Searchable
from evaluation.sandbox.model.values import Json, values_at
from evaluation.sandbox.store import analysis

MAX_ARRAY_LENGTH = 1000
MAX_MAP_VALUE_LENGTH = 4096
URN_BOOST = 10.0
PROPERTY_PREFIX = "structuredProperties."
# A filter on one of these also looks at the others.
EXPANDED = {
    "tags": ("tags", "fieldTags", "editedFieldTags"),
    "glossaryTerms": ("glossaryTerms", "fieldGlossaryTerms", "editedFieldGlossaryTerms"),
    "fieldTags": ("fieldTags", "editedFieldTags"),
    "fieldGlossaryTerms": ("fieldGlossaryTerms", "editedFieldGlossaryTerms"),
    "fieldDescriptions": ("fieldDescriptions", "editedFieldDescriptions"),
    "description": ("description", "editedDescription"),
    "origin": ("origin", "env"),
    "env": ("env", "origin"),
}
# Prefixes that keep whole values and word pairs apart from ordinary terms in one table.
EXACT = "\0="
PAIR = "\0+"


class Postings:
    """URNs by key, with a weight. Changed entities are read again on the next lookup, so writes stay cheap."""

    def __init__(self, urns: Iterable[str], read: Callable[[str], dict[str, float]]) -> None:
        self.stale = set(urns)
        self._read = read
        self._urns: dict[str, dict[str, float]] = {}
        self._keys: dict[str, tuple[str, ...]] = {}

    def table(self) -> dict[str, dict[str, float]]:
        for urn in self.stale:
            for key in self._keys.pop(urn, ()):
                del self._urns[key][urn]
            weights = self._read(urn)
            for key, weight in weights.items():
                self._urns.setdefault(key, {})[urn] = weight
            self._keys[urn] = tuple(weights)
        self.stale = set()
        return self._urns


class Documents:
    """The entities of one type. A field gets its postings when it is first searched."""

    def __init__(self, entity: EntitySpec) -> None:
        self.entity = entity
        self.aspects: dict[str, dict[str, Json]] = {}
        self._postings: dict[tuple[str, str | None], Postings] = {}

    def put(self, urn: str, aspect: str, value: Json | None) -> None:
        if value is not None:
            self.aspects.setdefault(urn, {})[aspect] = value
        elif aspect == self.entity.key.name:
            self.aspects.pop(urn, None)
        else:
            self.aspects.get(urn, {}).pop(aspect, None)
        for postings in self._postings.values():
            postings.stale.add(urn)

    def read(self, urn: str, name: str) -> list[Any]:
        """What a filter sees under a name."""
        if name in EXPANDED:
            return [value for each in EXPANDED[name] for value in self.field(urn, each)]
        return self.field(urn, name)

    def field(self, urn: str, name: str) -> list[Any]:
        if (aspects := self.aspects.get(urn)) is None:
            return []
        if name == "urn":
            return [urn]
        if name == "_entityType":
            return [self.entity.name.lower()]
        if name.startswith(PROPERTY_PREFIX):
            return _property_values(aspects, name.removeprefix(PROPERTY_PREFIX))
        found: list[Any] = []
        for searchable in self.entity.searchables.get(name, ()):
            if searchable.aspect in aspects:
                found = _extract(searchable, aspects[searchable.aspect])
                if found and found != [False]:
                    break
        return found

    def by_value(self, name: str) -> dict[str, dict[str, float]]:
        """Keyed by the value in lower case."""
        return self._table(("value", name), lambda urn: {str(value).lower(): 1.0 for value in self.read(urn, name)})

    def by_term(self, name: str | None) -> dict[str, dict[str, float]]:
        """The terms of one field, or of all that a query searches by default."""
        return self._table(("term", name), lambda urn: self._terms(urn, name))

    def _table(
        self, key: tuple[str, str | None], read: Callable[[str], dict[str, float]]
    ) -> dict[str, dict[str, float]]:
        if key not in self._postings:
            self._postings[key] = Postings(self.aspects, read)
        return self._postings[key].table()

    def _terms(self, urn: str, name: str | None) -> dict[str, float]:
        weights: dict[str, float] = {}
        for text, kind, boost in self._texts(urn, name):
            terms = [] if kind.startswith("URN") and text != urn else [EXACT + analysis.fold(text)]
            if kind != "KEYWORD":
                terms += [term for position in analysis.positions(text) for term in position]
            if kind == "WORD_GRAM":
                terms += [PAIR + pair for pair in analysis.word_pairs(text)]
            for term in terms:
                if weights.get(term, 0.0) < boost:
                    weights[term] = boost
        return weights

    def _texts(self, urn: str, name: str | None) -> Iterator[tuple[str, str, float]]:
        if urn in self.aspects and name in (None, "urn"):
            yield urn, "URN", URN_BOOST / 2
        for aspect, value in self.aspects.get(urn, {}).items():
            for searchable in self.entity.aspects[aspect].searchables:
                if searchable.in_queries if name is None else searchable.name == name:
                    kind = searchable.kind if name is None else "TEXT"
                    for found in _extract(searchable, value):
                        yield str(found), kind, searchable.boost


def _extract(searchable: Searchable, value: Json) -> list[Any]:
    found = values_at(value, searchable.path)
    if len(found) == 1 and isinstance(found[0], list | dict):
        found = values_at(found[0], ("*",))
    if searchable.derived == "has":
        return [bool(found) and found[0] not in ("", False)]
    if searchable.derived == "count":
        return found[:1] if found and isinstance(found[0], int) else [len(found)]
    if searchable.name == "customProperties":
        found = [entry for entry in found if len(entry.partition("=")[2]) < MAX_MAP_VALUE_LENGTH]
    return [each for each in found[:MAX_ARRAY_LENGTH] if each != ""]


def _property_values(aspects: dict[str, Json], name: str) -> list[Any]:
    return [
        value
        for assignment in aspects.get("structuredProperties", {}).get("properties", ())
        if assignment["propertyUrn"] == f"urn:li:structuredProperty:{name}"
        for union in assignment["values"]
        for value in union.values()
    ]

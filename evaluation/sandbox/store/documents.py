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
            return [value for field_name in EXPANDED[name] for value in self.field(urn, field_name)]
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
        values: list[Any] = []
        for searchable in self.entity.searchables.get(name, ()):
            if searchable.aspect in aspects:
                values = _extract(searchable, aspects[searchable.aspect])
                if values and values != [False]:
                    break
        return values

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
            for term in _terms_of(text, kind, is_own_urn=text == urn):
                if weights.get(term, 0.0) < boost:
                    weights[term] = boost
        return weights

    def _texts(self, urn: str, name: str | None) -> Iterator[tuple[str, str, float]]:
        if urn in self.aspects and name in (None, "urn"):
            yield urn, "URN", URN_BOOST / 2
        for aspect, value in self.aspects.get(urn, {}).items():
            for searchable in self.entity.aspects[aspect].searchables:
                is_searched = searchable.in_queries if name is None else searchable.name == name
                if is_searched:
                    kind = searchable.kind if name is None else "TEXT"
                    for text in _extract(searchable, value):
                        yield str(text), kind, searchable.boost


def _terms_of(text: str, kind: str, *, is_own_urn: bool) -> list[str]:
    terms = []
    if is_own_urn or not kind.startswith("URN"):
        terms.append(EXACT + analysis.fold(text))
    if kind != "KEYWORD":
        terms += [term for position in analysis.positions(text) for term in position]
    if kind == "WORD_GRAM":
        terms += [PAIR + pair for pair in analysis.word_pairs(text)]
    return terms


def _extract(searchable: Searchable, aspect: Json) -> list[Any]:
    values = values_at(aspect, searchable.path)
    if len(values) == 1 and isinstance(values[0], list | dict):
        values = values_at(values[0], ("*",))
    if searchable.derived:
        return [_derived_value(searchable.derived, values)]
    if searchable.name == "customProperties":
        values = [entry for entry in values if len(entry.partition("=")[2]) < MAX_MAP_VALUE_LENGTH]
    return [value for value in values[:MAX_ARRAY_LENGTH] if value != ""]


def _derived_value(derived: str, values: list[Any]) -> int:
    if derived == "has":
        return bool(values) and values[0] not in ("", False)
    return values[0] if values and isinstance(values[0], int) else len(values)


def _property_values(aspects: dict[str, Json], name: str) -> list[Any]:
    values: list[Any] = []
    for assignment in aspects.get("structuredProperties", {}).get("properties", ()):
        if assignment["propertyUrn"] == f"urn:li:structuredProperty:{name}":
            for union in assignment["values"]:
                values += union.values()
    return values

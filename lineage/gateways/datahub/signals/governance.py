"""How entities are looked after: descriptions, sensitive labels, active incidents and failing assertions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lineage.core.snapshot import Gap, Governance, Trouble
from lineage.core.urns import entity_type, is_ours, name_of
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks, nested_list
from lineage.gateways.datahub.graph.entities import ASPECTS, Entity
from lineage.gateways.datahub.graph.labels import find_labels
from lineage.gateways.datahub.signals.assertions import read_assertion_definitions
from lineage.trust.facts import DESCRIBED_IN

TYPES_WITH_INCIDENTS = ("dataset", "dataJob", "chart", "dashboard")
MAX_LISTED = 1000
# A run that ended in an error says nothing, so the ones before it are read too.
RECENT_RESULTS = 10


class _Failure(NamedTuple):
    entity: str
    assertion: str
    at: int


def read_governance(
    catalog: Catalog, entities: Sequence[Entity], sensitive: Collection[str], at: int
) -> tuple[dict[str, Governance], list[Gap]]:
    """The gaps are entities of which something could not be read."""
    sensitive_labels, unreadable_labels = find_labels(catalog, _labels_by_others(entities), sensitive)
    described, refused = _read_descriptions(catalog, [entity.urn for entity in entities if not entity.described])
    with_incidents = [entity.urn for entity in entities if entity_type(entity.urn) in TYPES_WITH_INCIDENTS]
    troubles, gaps = _read_troubles(catalog, with_incidents, at)
    gaps += (Gap(urn, "The token may not read its description.") for urn in refused)
    governance = {}
    for entity in entities:
        gaps += _gaps_for_labels(entity, unreadable_labels)
        marked = {(column, sensitive_labels[label]) for column, label in entity.labels if label in sensitive_labels}
        governance[entity.urn] = Governance(
            entity.urn,
            described=entity.described or entity.urn in described,
            owner_types=entity.owner_types,
            sensitive=tuple(sorted(marked)),
            troubles=tuple(sorted(troubles.get(entity.urn, ()))),
        )
    return governance, gaps


def _labels_by_others(entities: Sequence[Entity]) -> set[str]:
    """All their tags and terms, except those that Headwater wrote."""
    return {label for entity in entities for _, label in entity.labels if not is_ours(label)}


def _gaps_for_labels(entity: Entity, unreadable: set[str]) -> list[Gap]:
    return [
        Gap(entity.urn, f"The token may not read its label {name_of(label)}, which may be a sensitive one.")
        for label in unreadable.intersection(label for _, label in entity.labels)
    ]


def _read_descriptions(catalog: Catalog, urns: Sequence[str]) -> tuple[set[str], list[str]]:
    """The entities that have a description in an aspect not read yet, and those that the token may not read."""

    def read(chunk: Sequence[str]) -> tuple[dict[str, Json], list[str]]:
        kind = entity_type(chunk[0])
        unread = {name: 0 for name in DESCRIBED_IN[kind] if name not in ASPECTS.get(kind, ())}
        return catalog.permitted_aspects(kind, dict.fromkeys(chunk, unread))

    batches: list[Sequence[str]] = []
    for kind in DESCRIBED_IN:
        batches += chunks([urn for urn in urns if entity_type(urn) == kind])
    described: set[str] = set()
    refused: list[str] = []
    for entities, refused_in_batch in catalog.map_concurrently(read, batches):
        described.update(urn for urn, aspects in entities.items() if _has_description(aspects))
        refused += refused_in_batch
    return described, refused


def _has_description(aspects: Json) -> bool:
    return any((aspect.get("value", {}).get("description") or "").strip() for aspect in aspects.values())


def _read_troubles(catalog: Catalog, urns: Sequence[str], at: int) -> tuple[dict[str, list[Trouble]], list[Gap]]:
    """Each entity's active incidents and failing assertions."""

    def read(chunk: Sequence[str]) -> tuple[list[Json], dict[str, str]]:
        return catalog.entities(queries.TROUBLES, chunk, at=at, count=MAX_LISTED, results=RECENT_RESULTS)

    troubles: dict[str, list[Trouble]] = defaultdict(list)
    failures: list[_Failure] = []
    gaps: list[Gap] = []
    for entities, failed in catalog.map_concurrently(read, chunks(urns)):
        gaps += (Gap(urn, f"DataHub could not tell its health: {why}") for urn, why in failed.items())
        for entity in entities:
            troubles[entity["urn"]] += _active_incidents(entity)
            failures += _failing_assertions(entity)
            gaps += _gaps_in_troubles(entity)
    definitions = read_assertion_definitions(catalog, {failure.assertion for failure in failures})
    for failure in failures:
        troubles[failure.entity].append(Trouble(failure.assertion, definitions[failure.assertion].name, failure.at))
    return troubles, gaps


def _active_incidents(entity: Json) -> Iterator[Trouble]:
    for incident in _made_by_others(entity, "incidents"):
        title = " ".join((incident["title"] or "untitled").split())[:200]
        yield Trouble(incident["urn"], title, incident["created"]["time"])


def _failing_assertions(entity: Json) -> Iterator[_Failure]:
    for assertion in _made_by_others(entity, "assertions"):
        # Of two results at one instant, the failure counts.
        at, has_failed = max(_decided_runs(assertion), default=(0, False))
        if has_failed:
            yield _Failure(entity["urn"], assertion["urn"], at)


def _decided_runs(assertion: Json) -> list[tuple[int, bool]]:
    """The time of each run that passed or failed, and whether it failed."""
    runs = []
    for event in nested_list(assertion, "runEvents"):
        result = (event.get("result") or {}).get("type")
        if result in ("SUCCESS", "FAILURE"):
            runs.append((event["timestampMillis"], result == "FAILURE"))
    return runs


def _gaps_in_troubles(entity: Json) -> Iterator[Gap]:
    urn = entity["urn"]
    for assertion in _made_by_others(entity, "assertions"):
        if not _decided_runs(assertion) and len(nested_list(assertion, "runEvents")) >= RECENT_RESULTS:
            yield Gap(urn, f"The last {RECENT_RESULTS} runs of {assertion['urn']} gave no result.")
    for field in ("incidents", "assertions"):
        total = (entity.get(field) or {}).get("total", 0)
        if total > MAX_LISTED:
            yield Gap(urn, f"Only {MAX_LISTED:,} of its {total:,} {field} were read.")


def _made_by_others(entity: Json, field: str) -> list[Json]:
    """The entity's incidents or assertions, except those that Headwater wrote."""
    return [item for item in nested_list(entity, field) if item and not is_ours(item["urn"])]

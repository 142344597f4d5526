"""How entities are looked after: descriptions, sensitive labels, active incidents and failing assertions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from lineage.core.snapshot import Gap, Governance, Trouble
from lineage.core.urns import entity_type, is_ours, name_of
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.assertions import read_definitions
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.entities import ASPECTS, Entity
from lineage.gateways.datahub.labels import find_labels
from lineage.trust.facts import DESCRIBED_IN

CAN_BE_TROUBLED = ("dataset", "dataJob", "chart", "dashboard")
MOST_LISTED = 1000
# A run that ended in an error says nothing, so the ones before it are read too.
RESULTS = 10


def read_governance(
    catalog: Catalog, entities: Sequence[Entity], sensitive: Collection[str], at: int
) -> tuple[dict[str, Governance], list[Gap]]:
    """The gaps are entities of which something could not be read."""
    labels = {label for entity in entities for _, label in entity.labels if not is_ours(label)}
    named, unreadable = find_labels(catalog, labels, sensitive)
    described, refused = _described(catalog, [entity.urn for entity in entities if not entity.described])
    troubles, gaps = _troubles(catalog, [one.urn for one in entities if entity_type(one.urn) in CAN_BE_TROUBLED], at)
    gaps += (Gap(urn, "The token may not read its description.") for urn in refused)
    gaps += (
        Gap(entity.urn, f"The token may not read its label {name_of(label)}, which may be a sensitive one.")
        for entity in entities
        for label in unreadable.intersection(label for _, label in entity.labels)
    )
    return {
        entity.urn: Governance(
            entity.urn,
            described=entity.described or entity.urn in described,
            owner_types=entity.owner_types,
            sensitive=tuple(sorted({(column, named[label]) for column, label in entity.labels if label in named})),
            troubles=tuple(sorted(troubles.get(entity.urn, ()))),
        )
        for entity in entities
    }, gaps


def _described(catalog: Catalog, urns: Sequence[str]) -> tuple[set[str], list[str]]:
    def read(chunk: Sequence[str]) -> tuple[dict[str, Json], list[str]]:
        kind = entity_type(chunk[0])
        unread = {name: 0 for name in DESCRIBED_IN[kind] if name not in ASPECTS.get(kind, ())}
        return catalog.permitted_aspects(kind, dict.fromkeys(chunk, unread))

    by_type = ([urn for urn in urns if entity_type(urn) == kind] for kind in DESCRIBED_IN)
    batches = catalog.each(read, [chunk for same_type in by_type for chunk in chunks(same_type)])
    return {
        urn
        for found, _ in batches
        for urn, aspects in found.items()
        if any((aspect.get("value", {}).get("description") or "").strip() for aspect in aspects.values())
    }, [urn for _, refused in batches for urn in refused]


def _troubles(catalog: Catalog, urns: Sequence[str], at: int) -> tuple[dict[str, list[Trouble]], list[Gap]]:
    def read(chunk: Sequence[str]) -> tuple[list[Json], dict[str, str]]:
        return catalog.entities(queries.TROUBLES, chunk, at=at, count=MOST_LISTED, results=RESULTS)

    troubles: dict[str, list[Trouble]] = defaultdict(list)
    failures: list[tuple[str, str, int]] = []
    gaps: list[Gap] = []
    for entities, failed in catalog.each(read, chunks(urns)):
        gaps += (Gap(urn, f"DataHub could not tell its health: {why}") for urn, why in failed.items())
        for entity in entities:
            urn = entity["urn"]
            for one in _theirs(entity, "incidents"):
                title = " ".join((one["title"] or "untitled").split())[:200]
                troubles[urn].append(Trouble(one["urn"], title, one["created"]["time"]))
            for one in _theirs(entity, "assertions"):
                events = (one.get("runEvents") or {}).get("runEvents") or ()
                results = [(event["timestampMillis"], (event.get("result") or {}).get("type")) for event in events]
                # Of two results at one instant, the failure counts.
                runs = [(when, kind == "FAILURE") for when, kind in results if kind in ("SUCCESS", "FAILURE")]
                if runs and max(runs)[1]:
                    failures.append((urn, one["urn"], max(runs)[0]))
                elif not runs and len(results) >= RESULTS:
                    gaps.append(Gap(urn, f"The last {RESULTS} runs of {one['urn']} gave no result."))
            gaps += (
                Gap(urn, f"Only {MOST_LISTED:,} of its {total:,} {what} were read.")
                for what in ("incidents", "assertions")
                if (total := (entity.get(what) or {}).get("total", 0)) > MOST_LISTED
            )
    known = read_definitions(catalog, {assertion for _, assertion, _ in failures})
    for urn, assertion, when in failures:
        troubles[urn].append(Trouble(assertion, known[assertion].name, when))
    return troubles, gaps


def _theirs(entity: Json, what: str) -> Iterator[Json]:
    return (one for one in (entity.get(what) or {}).get(what) or () if one and not is_ours(one["urn"]))

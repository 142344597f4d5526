"""Checking that DataHub shows an effect. Its indexes lag, so all but assertion runs are read from its primary store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from approvals.models import Effect
from incidents.integrations.datahub.plans.contents import (
    AddTag,
    RaiseIncident,
    RemoveTag,
    ReportAssertion,
    ResolveIncident,
    SaveDocument,
    SetProperties,
)
from lineage.core.times import parse_time
from lineage.core.urns import entity_type
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks

# The most that DataHub's SDK puts in one request.
MAX_BATCH_SIZE = 200


def stored(catalog: Catalog, urn: str, aspect: str) -> Json:
    found = catalog.aspect(entity_type(urn), urn, aspect)
    value: Json = found["value"] if found else {}
    return value


def read_tags(catalog: Catalog, urns: Iterable[str]) -> dict[str, set[str] | None]:
    """None for an entity that DataHub lacks or has deleted."""
    by_type = defaultdict(list)
    for urn in dict.fromkeys(urns):
        by_type[entity_type(urn)].append(urn)
    tags: dict[str, set[str] | None] = {}
    for kind, same_type in by_type.items():
        for chunk in chunks(same_type, MAX_BATCH_SIZE):
            aspects = catalog.aspects(kind, {urn: {f"{kind}Key": 0, "status": 0, "globalTags": 0} for urn in chunk})
            for urn in chunk:
                values = {name: aspect.get("value", {}) for name, aspect in aspects.get(urn, {}).items()}
                present = values and not values.get("status", {}).get("removed")
                tags[urn] = (
                    {entry["tag"] for entry in values.get("globalTags", {}).get("tags", ())} if present else None
                )
    return tags


def tags_added(catalog: Catalog, effects: Sequence[Effect]) -> list[bool]:
    tags = read_tags(catalog, (effect.target for effect in effects))
    return [AddTag.of(effect).tag in (tags[effect.target] or ()) for effect in effects]


def tags_removed(catalog: Catalog, effects: Sequence[Effect]) -> list[bool]:
    tags = read_tags(catalog, (effect.target for effect in effects))
    return [RemoveTag.of(effect).tag not in (tags[effect.target] or ()) for effect in effects]


def incident_raised(catalog: Catalog, effect: Effect) -> bool:
    content = RaiseIncident.of(effect)
    info = stored(catalog, content.urn, "incidentInfo")
    shown = info.get("title"), info.get("description"), _state(info)
    return shown == (content.title, content.description, "ACTIVE") and effect.target in info["entities"]


def incident_resolved(catalog: Catalog, effect: Effect) -> bool:
    return _state(stored(catalog, ResolveIncident.of(effect).urn, "incidentInfo")) == "RESOLVED"


def document_saved(catalog: Catalog, effect: Effect) -> bool:
    content = SaveDocument.of(effect)
    info = stored(catalog, content.urn, "documentInfo")
    shown = info.get("title"), info.get("contents", {}).get("text")
    return shown == (content.title, content.text) and effect.target in related_assets(info)


def related_assets(document: Json) -> list[str]:
    return [related["asset"] for related in document.get("relatedAssets", ())]


def property_urn(property_id: str) -> str:
    return f"urn:li:structuredProperty:{property_id}"


def read_properties(catalog: Catalog, urn: str) -> dict[str, tuple[object, ...]]:
    """The values of an entity's structured properties, by id."""
    return {
        assignment["propertyUrn"].removeprefix(property_urn("")): tuple(
            value.get("string", value.get("double")) for value in assignment["values"]
        )
        for assignment in stored(catalog, urn, "structuredProperties").get("properties", ())
    }


def properties_set(catalog: Catalog, effect: Effect) -> bool:
    current = read_properties(catalog, effect.target)
    return all(prop.values == current.get(prop.id, ()) for prop in SetProperties.of(effect).properties)


def assertion_reported(catalog: Catalog, effect: Effect) -> bool:
    content = ReportAssertion.of(effect)
    if stored(catalog, content.urn, "assertionInfo").get("customAssertion", {}).get("entity") != effect.target:
        return False
    found, _ = catalog.entities(queries.ASSERTION_RUNS_AT, [content.urn], at=parse_time(content.at))
    runs = (run for assertion in found for run in (assertion.get("runEvents") or {}).get("runEvents") or ())
    wanted = {"runId": content.run, "result": {"type": "SUCCESS" if content.passed else "FAILURE"}}
    return wanted in runs


def find_lost_effects(catalog: Catalog, effects: Sequence[Effect]) -> list[Effect]:
    """The applied effects that DataHub no longer shows. The tag of a deleted asset does not count as lost."""
    tags = read_tags(catalog, (effect.target for effect in effects if effect.type == AddTag.type))

    def tagged(_: Catalog, effect: Effect) -> bool:
        return (shown := tags[effect.target]) is None or AddTag.of(effect).tag in shown

    shows: dict[str, Callable[[Catalog, Effect], bool]]
    shows = {AddTag.type: tagged, RaiseIncident.type: incident_raised, SaveDocument.type: document_saved}
    return [effect for effect in effects if not shows[effect.type](catalog, effect)]


def _state(incident: Json) -> str:
    return str(incident.get("status", {}).get("state"))

"""Read-back: whether DataHub's primary store shows an effect. Its indexes lag, so they are not asked."""

from approvals.models import Effect
from incidents.plans.effects import AddTag, RaiseIncident, RemoveTag, ResolveIncident, SaveDocument
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json


def stored(catalog: Catalog, urn: str, aspect: str) -> Json:
    found = catalog.aspect(entity_type(urn), urn, aspect)
    value: Json = found["value"] if found else {}
    return value


def has_tag(catalog: Catalog, asset: str, tag: str) -> bool:
    return any(one["tag"] == tag for one in stored(catalog, asset, "globalTags").get("tags", ()))


def tag_added(catalog: Catalog, effect: Effect) -> bool:
    return has_tag(catalog, effect.target, AddTag.of(effect).tag)


def tag_removed(catalog: Catalog, effect: Effect) -> bool:
    return not has_tag(catalog, effect.target, RemoveTag.of(effect).tag)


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


def _state(incident: Json) -> str:
    return str(incident.get("status", {}).get("state"))

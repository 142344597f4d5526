"""What DataHub's consumers write, a moment later, in answer to a change: siblings, incident summaries, versions."""

from collections.abc import Iterator

from evaluation.sandbox.model import urns
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.primary import PrimaryStore
from evaluation.sandbox.store.transaction import Change

# A URN, an aspect's name and its new value.
Write = tuple[str, str, Json]

DBT = "urn:li:dataPlatform:dbt"
MAX_INCIDENT_HISTORY = 100
SUMMARY_LISTS = {"ACTIVE": "activeIncidentDetails", "RESOLVED": "resolvedIncidentDetails"}


def sibling_writes(primary: PrimaryStore, change: Change) -> list[Write]:
    if (pair := _find_sibling_pair(primary, change)) is None:
        return []
    dbt, table = pair
    if primary.value(dbt, "siblings") is not None or primary.value(table, "siblings") is not None:
        return []
    return [
        (dbt, "siblings", {"siblings": [table], "primary": True}),
        (table, "siblings", {"siblings": [dbt] if primary.exists(dbt) else [], "primary": False}),
    ]


def _find_sibling_pair(primary: PrimaryStore, change: Change) -> tuple[str, str] | None:
    """Pairs a dbt source with its one upstream, or any other dataset with its only dbt upstream. dbt's comes first.

    The type of the edge plays no part, so a report that reads one dbt model becomes that model's sibling.
    """
    urn = change.proposal.urn
    lineage_changed = change.proposal.aspect.name == "upstreamLineage"
    upstreams = _upstreams(change.row.value if lineage_changed else primary.value(urn, "upstreamLineage"))
    in_dbt = [upstream for upstream in upstreams if _is_dbt(upstream)]
    if _is_dbt(urn):
        if len(upstreams) == 1 and not in_dbt and _is_source(primary, urn):
            return urn, upstreams[0]
    elif lineage_changed and len(in_dbt) == 1:
        return in_dbt[0], urn
    return None


def _upstreams(lineage: Json | None) -> list[str]:
    return [upstream["dataset"] for upstream in (lineage or {}).get("upstreams", ())]


def _is_source(primary: PrimaryStore, urn: str) -> bool:
    subtypes = (primary.value(urn, "subTypes") or {}).get("typeNames", ())
    return "source" in subtypes or "Source" in subtypes


def _is_dbt(dataset: str) -> bool:
    return dataset.startswith(f"urn:li:dataset:({DBT},")


def version_writes(primary: PrimaryStore, change: Change) -> Iterator[Write]:
    """A version that sorts after the latest of its set becomes the latest."""
    urn = change.proposal.urn
    if (version := primary.value(urn, "versionProperties")) is None:
        return
    version_set = version["versionSet"]
    latest_urn = (primary.value(version_set, "versionSetProperties") or {}).get("latest", "")
    if latest := primary.value(latest_urn, "versionProperties"):
        if version["sortId"] <= latest["sortId"]:
            return
        yield latest_urn, "versionProperties", latest | {"isLatest": False}
    yield version_set, "versionSetProperties", {"latest": urn, "versioningScheme": "LEXICOGRAPHIC_STRING"}
    yield urn, "versionProperties", version | {"isLatest": True}


def incident_writes(primary: PrimaryStore, change: Change) -> Iterator[Write]:
    incident = change.proposal.urn
    if (info := primary.value(incident, "incidentInfo")) is None:
        return
    before = change.previous.value["entities"] if change.previous else []
    for asset in dict.fromkeys([*before, *info["entities"]]):
        if "incidentsSummary" not in urns.referenced_entity(asset).aspects:
            continue
        summary = dict(primary.value(asset, "incidentsSummary") or {})
        for state, name in SUMMARY_LISTS.items():
            details = [entry for entry in summary.get(name, ()) if entry["urn"] != incident]
            if state == info["status"]["state"] and asset in info["entities"]:
                details.sort(key=lambda entry: entry["createdAt"])
                details = [*details[1 - MAX_INCIDENT_HISTORY :], _details(incident, info)]
            summary[name] = details
        yield asset, "incidentsSummary", summary


def _details(incident: str, info: Json) -> Json:
    status = info["status"]
    details = {
        "urn": incident,
        "type": info.get("customType") if info["type"] == "CUSTOM" else info["type"],
        "createdAt": info["created"]["time"],
        "priority": info.get("priority"),
        "resolvedAt": status["lastUpdated"]["time"] if status["state"] == "RESOLVED" else None,
    }
    return {name: value for name, value in details.items() if value is not None}

"""What DataHub's consumers write, a moment later, in answer to a change: dbt siblings and incident summaries."""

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
    """Pairs a dbt source with its one upstream, or any other dataset with its only dbt upstream.

    The type of the edge plays no part, so a report that reads one dbt model becomes that model's sibling.
    """
    urn = change.proposal.urn
    aspect = change.proposal.aspect.name
    lineage = change.row.value if aspect == "upstreamLineage" else primary.value(urn, "upstreamLineage")
    upstreams = [upstream["dataset"] for upstream in (lineage or {}).get("upstreams", ())]
    in_dbt = [upstream for upstream in upstreams if _is_dbt(upstream)]
    if _is_dbt(urn):
        subtypes = (primary.value(urn, "subTypes") or {}).get("typeNames", ())
        if len(upstreams) != 1 or in_dbt or {"source", "Source"}.isdisjoint(subtypes):
            return []
        dbt = urn
        table = upstreams[0]
    elif aspect == "upstreamLineage" and len(in_dbt) == 1:
        dbt = in_dbt[0]
        table = urn
    else:
        return []
    if primary.value(dbt, "siblings") is not None or primary.value(table, "siblings") is not None:
        return []
    return [
        (dbt, "siblings", {"siblings": [table], "primary": True}),
        (table, "siblings", {"siblings": [dbt] if primary.exists(dbt) else [], "primary": False}),
    ]


def _is_dbt(dataset: str) -> bool:
    return dataset.startswith(f"urn:li:dataset:({DBT},")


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
            details = [each for each in summary.get(name, ()) if each["urn"] != incident]
            if state == info["status"]["state"] and asset in info["entities"]:
                details.sort(key=lambda each: each["createdAt"])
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

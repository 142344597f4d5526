"""Incidents, and an asset's health."""

from typing import Literal

from evaluation.sandbox.gql.activity import NEWEST_FIRST
from evaluation.sandbox.gql.assertions import assertion_health
from evaluation.sandbox.gql.fields import Arguments, Context, Field, Types, aspect, at, fields, get_path, in_aspect
from evaluation.sandbox.gql.kinds import entity_at
from evaluation.sandbox.gql.search import window
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.filters import Criterion
from evaluation.sandbox.store.search import Sort

State = Literal["ACTIVE", "RESOLVED"]
Priority = Literal["CRITICAL", "HIGH", "MEDIUM", "LOW"]
# Stored as the position in this list.
PRIORITIES = ("CRITICAL", "HIGH", "MEDIUM", "LOW")


class Incidents(Arguments, frozen=True, kw_only=True):
    state: State | None = None
    stage: str | None = None
    priority: Priority | None = None
    assignee_urns: list[str] | None = None
    start: int = 0
    count: int = 20


def incidents(urn: str, params: Incidents, context: Context) -> Json:
    wanted = {
        "entities": [urn],
        "state": params.state and [params.state],
        "stage": [params.stage] if params.stage else None,
        "priority": params.priority and [str(PRIORITIES.index(params.priority))],
        "assignees": params.assignee_urns,
    }
    where = [[Criterion(name, values) for name, values in wanted.items() if values is not None]]
    return window(context.catalog.search.find(["incident"], where=where, sort=NEWEST_FIRST), params.start, params.count)


def health(urn: str, _: Arguments, context: Context) -> list[Json]:
    """Only a dataset's health has its assertions."""
    assertions = assertion_health(urn, context) if urns.type_of(urn) == "dataset" else None
    return [_incident_health(urn, context), *([assertions] if assertions else [])]


def _incident_health(urn: str, context: Context) -> Json:
    where = [[Criterion("entities", [urn]), Criterion("state", ["ACTIVE"])]]
    active = context.catalog.search.find(["incident"], where=where, sort=[Sort("lastUpdated", descending=True)])
    if not active:
        return {"type": "INCIDENTS", "status": "PASS"}
    info = context.aspect(active[0], "incidentInfo")
    updated = get_path(info, "status.lastUpdated.time")
    return {
        "type": "INCIDENTS",
        "status": "FAIL",
        "reportedAt": updated or 0,
        "message": f"{len(active)} active incident{'s' if len(active) > 1 else ''}",
        "causes": ["ACTIVE_INCIDENTS"],
        "activeIncidentHealthDetails": {
            "latestIncidentUrn": active[0],
            "latestIncidentTitle": get_path(info, "title"),
            "lastActivityAt": updated,
            "count": len(active),
        },
    }


def _priority(urn: str, _: Arguments, context: Context) -> str | None:
    return dict(enumerate(PRIORITIES)).get(get_path(context.aspect(urn, "incidentInfo"), "priority"))


def _assignees(urn: str, _: Arguments, context: Context) -> list[str] | None:
    assignees = get_path(context.aspect(urn, "incidentInfo"), "assignees")
    return None if assignees is None else [assignee["actor"] for assignee in assignees]


def _first_entity(urn: str, _: Arguments, context: Context) -> str | None:
    return next(iter(get_path(context.aspect(urn, "incidentInfo"), "entities", ())), None)


INCIDENTS = Field(incidents, "EntityIncidentsResult", Incidents)
HEALTH = Field(health, "Health")
INCIDENT = fields(
    **{name: in_aspect("incidentInfo", name) for name in ("customType", "title", "description", "startedAt")},
    incidentType=in_aspect("incidentInfo", "type"),
    incidentStatus=in_aspect("incidentInfo", "status", "IncidentStatus!"),
    status=in_aspect("incidentInfo", "status", "IncidentStatus!"),
    priority=Field(_priority),
    assignees=Field(_assignees, "OwnerType"),
    entity=Field(_first_entity, "Entity!"),
    source=in_aspect("incidentInfo", "source", "IncidentSource"),
    created=in_aspect("incidentInfo", "created", "AuditStamp!"),
    tags=aspect("globalTags", "GlobalTags"),
)

TYPES: Types = {
    "EntityIncidentsResult": fields("start count total", incidents=at("items", "[Incident!]!")),
    "IncidentStatus": fields("state stage message", lastUpdated="AuditStamp"),
    "IncidentSource": fields("type", source=entity_at("sourceUrn")),
    "Health": fields(
        "type status reportedAt message causes", activeIncidentHealthDetails="ActiveIncidentHealthDetails"
    ),
    "ActiveIncidentHealthDetails": fields("latestIncidentUrn latestIncidentTitle lastActivityAt count"),
}

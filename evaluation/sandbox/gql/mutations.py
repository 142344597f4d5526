"""Mutations. Like the UI's, they read a whole aspect and write it back, and are indexed at once."""

import uuid
from collections.abc import Callable
from typing import Literal

from evaluation.sandbox.errors import BadArgument, Invalid, NotFound, Unhandled
from evaluation.sandbox.gql.fields import Arguments, Context, Field, fields
from evaluation.sandbox.gql.incidents import PRIORITIES, Priority, State
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.proposals import Stamp, propose
from evaluation.sandbox.model.values import Json


class Resource(Arguments, frozen=True, kw_only=True):
    resource_urn: str
    sub_resource: str | None = None
    sub_resource_type: Literal["DATASET_FIELD"] | None = None


class TagsInput(Arguments, frozen=True, kw_only=True):
    tag_urns: list[str]
    resources: list[Resource]


class TagsArguments(Arguments, frozen=True, kw_only=True):
    input: TagsInput


class StatusInput(Arguments, frozen=True, kw_only=True):
    state: State
    stage: str | None = None
    message: str | None = None


class RaiseInput(Arguments, frozen=True, kw_only=True):
    type: str
    custom_type: str | None = None
    title: str | None = None
    description: str | None = None
    resource_urn: str | None = None
    resource_urns: list[str] = []
    started_at: int | None = None
    status: StatusInput = StatusInput(state="ACTIVE")
    priority: Priority | None = None
    assignee_urns: list[str] | None = None
    # Accepted and ignored: the source is always MANUAL.
    source: Json | None = None


class RaiseArguments(Arguments, frozen=True, kw_only=True):
    input: RaiseInput


class StatusArguments(Arguments, frozen=True, kw_only=True):
    urn: str
    input: StatusInput


def _stamp(context: Context) -> Stamp:
    return Stamp(context.catalog.now(), context.caller.actor)


def _save(context: Context, values: dict[tuple[str, str], Json]) -> None:
    from_ui = {"properties": {"appSource": "ui"}}
    try:
        proposals = [propose(*target, value, _stamp(context), system=from_ui) for target, value in values.items()]
        context.catalog.write(proposals, keep=context.caller.keeps_writes)
    except Invalid as error:
        raise Unhandled(str(error)) from error


def _without_nulls(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _retag(context: Context, resources: list[Resource], edit: Callable[[list[Json]], list[Json]]) -> bool:
    """One bad target fails them all."""
    context.caller.require_write()
    values: dict[tuple[str, str], Json] = {}
    for resource in resources:
        _check_resource(context, resource)
        urn = resource.resource_urn
        column = resource.sub_resource
        if not column:
            values[urn, "globalTags"] = {"tags": edit((context.aspect(urn, "globalTags") or {}).get("tags", []))}
            continue
        # Each edit starts from what is stored, so of two columns of one dataset only the last keeps its change.
        stored = context.aspect(urn, "editableSchemaMetadata") or {"editableSchemaFieldInfo": []}
        columns = {field["fieldPath"]: field for field in stored["editableSchemaFieldInfo"]}
        info = columns.get(column, {"fieldPath": column})
        columns[column] = {**info, "globalTags": {"tags": edit(info.get("globalTags", {}).get("tags", []))}}
        values[urn, "editableSchemaMetadata"] = {**stored, "editableSchemaFieldInfo": list(columns.values())}
    _save(context, values)
    return True


def _check_resource(context: Context, resource: Resource) -> None:
    urn = resource.resource_urn
    column = resource.sub_resource
    if not context.catalog.primary.exists(urn):
        raise BadArgument(f"Failed to update resource with urn {urn}. Entity does not exist.")
    if bool(column) != bool(resource.sub_resource_type):
        raise BadArgument(f"Failed to update resource with urn {urn}. subResource and subResourceType go together.")
    columns = (context.aspect(urn, "schemaMetadata") or {}).get("fields", ())
    if column and all(field["fieldPath"] != column for field in columns):
        raise BadArgument(f"Failed to update resource with urn {urn}. Field {column} does not exist in its schema.")


def add_tags(_: None, arguments: TagsArguments, context: Context) -> bool:
    wanted = arguments.input.tag_urns
    for tag in wanted:
        if urns.parse(tag)[0] != "tag" or not context.catalog.primary.exists(tag):
            raise BadArgument(f"Failed to validate label with urn {tag}. Urn does not exist.")
    return _retag(
        context,
        arguments.input.resources,
        lambda tags: tags + [{"tag": tag} for tag in wanted if all(existing["tag"] != tag for existing in tags)],
    )


def remove_tags(_: None, arguments: TagsArguments, context: Context) -> bool:
    unwanted = arguments.input.tag_urns
    return _retag(
        context,
        arguments.input.resources,
        lambda tags: [existing for existing in tags if existing["tag"] not in unwanted],
    )


def _status(given: StatusInput, context: Context) -> Json:
    updated = _stamp(context).as_json()
    return _without_nulls(
        {"state": given.state, "stage": given.stage, "message": given.message, "lastUpdated": updated}
    )


def raise_incident(_: None, arguments: RaiseArguments, context: Context) -> str:
    """Each call makes a new incident, and the asset need not exist."""
    given = arguments.input
    stamp = _stamp(context).as_json()
    assets = list(dict.fromkeys([*given.resource_urns, *([given.resource_urn] if given.resource_urn else [])]))
    if not assets:
        raise Unhandled("At least 1 resource urn must be defined to raise an incident.")
    context.caller.require_write()
    if given.type == "CUSTOM" and given.custom_type is None:
        raise Unhandled("customType is required: Failed to create incident.")
    info = {
        "type": given.type,
        "customType": given.custom_type,
        "title": given.title,
        "description": given.description,
        "entities": assets,
        "created": stamp,
        "startedAt": given.started_at,
        "source": {"type": "MANUAL"},
        "priority": given.priority and PRIORITIES.index(given.priority),
        "assignees": [{"actor": urn, "assignedAt": stamp} for urn in given.assignee_urns or ()] or None,
        "status": _status(given.status, context),
    }
    urn = f"urn:li:incident:{uuid.uuid4()}"
    _save(context, {(urn, "incidentInfo"): _without_nulls(info)})
    return urn


def update_incident_status(_: None, arguments: StatusArguments, context: Context) -> bool:
    if (info := context.aspect(arguments.urn, "incidentInfo")) is None:
        raise NotFound("Failed to update incident. Incident does not exist.")
    context.caller.require_write()
    _save(context, {(arguments.urn, "incidentInfo"): {**info, "status": _status(arguments.input, context)}})
    return True


MUTATION = fields(
    batchAddTags=Field(add_tags, None, TagsArguments),
    batchRemoveTags=Field(remove_tags, None, TagsArguments),
    raiseIncident=Field(raise_incident, None, RaiseArguments),
    updateIncidentStatus=Field(update_incident_status, None, StatusArguments),
)

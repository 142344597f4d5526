"""The Rest.li routes: `/aspects`, `/entitiesV2` and `/entities`."""

import msgspec

from evaluation.sandbox.errors import BadArgument, Forbidden, Invalid, NotFound, Refusal, Unhandled
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.proposals import Envelope, Proposal, Stamp, payload, propose, snapshot_aspects
from evaluation.sandbox.model.registry import entity_named
from evaluation.sandbox.model.release import SYSTEM_ACTOR
from evaluation.sandbox.model.schemas import pegasus_name
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.rest.ingestion import Ingestion
from evaluation.sandbox.rest.messages import Request, Response, integer
from evaluation.sandbox.store.catalog import Catalog
from evaluation.sandbox.store.filters import Criterion
from evaluation.sandbox.store.rows import Row

# A failed precondition is 422 here, like any validation error; only OpenAPI says 412.
STATUSES = ((BadArgument, 400), (Forbidden, 403), (NotFound, 404), (Invalid, 422))


class Ingest(msgspec.Struct, frozen=True):
    proposal: Envelope | None = None
    proposals: list[Envelope] | None = None
    is_async: str | bool = msgspec.field(default="false", name="async")


class IngestSnapshot(msgspec.Struct, frozen=True):
    entity: Json
    systemMetadata: Json | None = None


class Window(msgspec.Struct, frozen=True, kw_only=True):
    urn: str
    startTimeMillis: int | None = None
    endTimeMillis: int | None = None


class Delete(Window, frozen=True, kw_only=True):
    aspectName: str | None = None


class Conjunction(msgspec.Struct, frozen=True):
    criteria: list[Criterion] = msgspec.field(name="and")


class Disjunction(msgspec.Struct, frozen=True):
    groups: list[Conjunction] = msgspec.field(default_factory=list, name="or")


class Order(msgspec.Struct, frozen=True):
    field: str = "timestampMillis"
    order: str = "DESCENDING"


class TimeseriesQuery(Window, frozen=True, kw_only=True):
    entity: str
    aspect: str
    limit: int | None = None
    latestValue: bool = False
    filter: Disjunction = msgspec.field(default_factory=Disjunction)
    sort: Order = Order()


def error(refusal: Refusal) -> Response:
    status = next((status for kind, status in STATUSES if isinstance(refusal, kind)), 500)
    exception = "com.linkedin.restli.server.RestLiServiceException"
    return Response(status, {"exceptionClass": exception, "message": str(refusal), "status": status})


def route(request: Request, ingestion: Ingestion) -> Response:
    catalog = ingestion.catalog
    match request.method, request.segments, request.parameter("action"):
        case "GET", ["aspects", urn], None:
            return Response(body=_aspect(catalog, urn, request))
        case "GET", ["entitiesV2", urn], None:
            return Response(body=_entity(catalog, urn, request.parameter("aspects")))
        case "POST", ["aspects"], "getTimeseriesAspectValues":
            return Response(body={"value": _timeseries(catalog, request.json(TimeseriesQuery))})
        case "POST", ["aspects"], "ingestProposal" | "ingestProposalBatch" as action:
            return _ingest(ingestion, action, request.json(Ingest))
        case "POST", ["entities"], "ingest":
            event = request.json(IngestSnapshot)
            aspects = snapshot_aspects(event.entity.get("value"))
            proposals = [propose(*aspect, ingestion.stamp, system=event.systemMetadata) for aspect in aspects]
            ingestion.submit(proposals, is_async=False)
            return Response()
        case "POST", ["entities"], "delete":
            return Response(body={"value": _delete(ingestion, request.json(Delete))})
    raise NotFound(f"The sandbox catalog does not serve {request.method} {request.target}")


def _ingest(ingestion: Ingestion, action: str, body: Ingest) -> Response:
    single = None if body.proposal is None else [body.proposal]
    envelopes = body.proposals if action == "ingestProposalBatch" else single
    if envelopes is None:
        raise BadArgument(f"{action} is missing its proposals")
    proposals = [_proposal(envelope, ingestion.stamp) for envelope in envelopes]
    ingestion.submit(proposals, is_async=str(body.is_async).lower() == "true")
    return Response(body={"value": "success"}, headers=ingestion.trace_header())


def _proposal(envelope: Envelope, stamp: Stamp) -> Proposal:
    aspect = envelope.aspect or {}
    if not isinstance(aspect.get("value"), str) or "contentType" not in aspect or not envelope.aspectName:
        raise BadArgument("A proposal needs an aspectName, and an aspect with a value and a contentType")
    try:
        # Rest.li sends bytes as a string with one character for each.
        serialised = aspect["value"].encode("latin-1")
    except UnicodeEncodeError as failure:
        raise BadArgument("The aspect's value is not a valid string representation of bytes") from failure
    return propose(
        envelope.urn(),
        envelope.aspectName,
        payload({"value": serialised}),
        stamp,
        change=envelope.changeType,
        system=envelope.systemMetadata,
        headers=envelope.headers,
        entity_type=envelope.entityType,
    )


def _aspect(catalog: Catalog, urn: str, request: Request) -> Json:
    """Version 0 is the current one, which cannot be read here by its own number; -1 is the one before it."""
    name = request.parameter("aspect")
    params = request.parameter("version")
    if name is None or params is None:
        raise Unhandled("Both aspect and version are required")
    entity_type = urns.parse(urn)[0]
    version = integer(params)
    if version < 0:
        version += max((row.version for row in catalog.primary.history(urn, name)), default=0) + 1
    row = catalog.primary.older(urn, name, version) if version else catalog.primary.rows(urn).get(name)
    if row is None:
        raise NotFound("Not found")
    return {"version": version, "aspect": {pegasus_name(entity_named(entity_type).aspects[name].schema): row.value}}


def _entity(catalog: Catalog, urn: str, listed: str | None) -> Json:
    """An entity that was never written still has its key."""
    entity = urns.referenced_entity(urn)
    wanted = entity.aspects if listed is None else listed.removeprefix("List(").removesuffix(")").split(",")
    aspects: dict[str, Json] = {
        name: {"value": row.value, "created": row.created.as_json(), "systemMetadata": row.system_metadata()}
        for name, row in catalog.primary.rows(urn).items()
        if name in wanted
    }
    stamp = Stamp(catalog.now(), SYSTEM_ACTOR)
    aspects.setdefault(entity.key.name, {"value": urns.key_of(urn), "created": stamp.as_json()})
    enveloped = {name: {"name": name, "type": "VERSIONED", "version": 0, **body} for name, body in aspects.items()}
    return {"urn": urn, "entityName": entity.name, "aspects": enveloped}


def _timeseries(catalog: Catalog, query: TimeseriesQuery) -> Json:
    urns.parse(query.urn)
    aspect = entity_named(query.entity).aspects.get(query.aspect)
    if aspect is None or not aspect.is_timeseries:
        raise Unhandled(f"Search query failed: {query.aspect} is not a timeseries aspect of {query.entity}")
    if query.limit is None and not query.latestValue:
        raise Unhandled("Cannot set field limit to null")
    rows = catalog.timeseries.query(
        query.urn,
        query.aspect,
        start=query.startTimeMillis,
        end=query.endTimeMillis,
        limit=query.limit,
        where=[group.criteria for group in query.filter.groups],
        sort=query.sort.field,
        descending=query.sort.order != "ASCENDING",
    )
    window = {"startTimeMillis": query.startTimeMillis, "endTimeMillis": query.endTimeMillis}
    return {
        "entityName": query.entity,
        "aspectName": query.aspect,
        # `latestValue` changes the limit that is reported, but not the one that is applied.
        "limit": 1 if query.latestValue else query.limit,
        "values": [_event(row) for row in rows],
    } | {name: time for name, time in window.items() if time is not None}


def _event(row: Row) -> Json:
    serialised = msgspec.json.encode(row.value).decode("latin-1")
    return {"aspect": {"value": serialised, "contentType": "application/json"}, "systemMetadata": row.system}


def _delete(ingestion: Ingestion, params: Delete) -> Json:
    timeseries = [name for name, aspect in urns.referenced_entity(params.urn).aspects.items() if aspect.is_timeseries]
    if params.aspectName is not None and params.aspectName not in timeseries:
        raise Unhandled(f"Not supported for non-timeseries aspect {params.aspectName}.")
    events = sum(
        ingestion.delete_events(params.urn, name, params.startTimeMillis, params.endTimeMillis)
        for name in timeseries
        if params.aspectName in (None, name)
    )
    rows = {} if params.aspectName else {"rows": ingestion.delete_entity(params.urn)}
    return {"urn": params.urn, "timeseriesRows": events, **rows}

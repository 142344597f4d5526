"""GET /openapi/v1/events/poll."""

import base64

import msgspec

from evaluation.sandbox.access import Caller
from evaluation.sandbox.errors import BadArgument, NotFound
from evaluation.sandbox.rest.messages import Request, Response, integer
from evaluation.sandbox.store.catalog import Catalog

TOPIC = "PlatformEvent_v1"
PARTITION = f"{TOPIC}-0"
CHANGE_LOGS = ("MetadataChangeLog_Versioned_v1", "MetadataChangeLog_Timeseries_v1")
DAY = 86_400_000


def poll(request: Request, catalog: Catalog, caller: Caller) -> Response:
    def number(name: str, default: int) -> int:
        return integer(request.parameter(name) or str(default))

    if (topic := request.parameter("topic")) is None:
        raise BadArgument("Required parameter 'topic' is not present.")
    limit = min(number("limit", 100), 5000)
    seconds = min(number("pollTimeoutSeconds", 5), 10)
    days = number("lookbackWindowDays", 0)
    if not caller.can_view("events"):
        return Response(403)
    if topic in CHANGE_LOGS:
        raise NotFound(f"The sandbox catalog does not keep the topic {topic}.")
    if topic != TOPIC:
        return _failure(f"Unsupported events topic provided: {topic}")
    if (given := request.parameter("offsetId")) is None:
        offset = catalog.events.offset_at(catalog.now() - days * DAY) if days > 0 else catalog.events.end
    else:
        try:
            offset = msgspec.json.decode(base64.b64decode(given, validate=True), type=dict[str, int])[PARTITION]
        except (ValueError, KeyError):
            return _failure(f"Failed to decode and parse offsetId: {given}")
    return _read(catalog, offset, limit, seconds)


def _read(catalog: Catalog, offset: int, limit: int, seconds: int) -> Response:
    # With no time to wait, DataHub does not read at all.
    events = catalog.events.read(offset, limit) if seconds > 0 and limit > 0 else []
    next_offset = events[-1][0] + 1 if events else offset
    body = {
        "offsetId": base64.b64encode(msgspec.json.encode({PARTITION: next_offset})).decode(),
        "count": len(events),
        "events": [{"contentType": "application/json", "value": value} for _, _, value in events],
    }
    return Response(body=body, wait=max(seconds, 0) if len(events) < limit else 0)


def _failure(message: str) -> Response:
    return Response(500, {"errorMessage": f"An unexpected error occurred: {message}"})

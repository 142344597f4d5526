"""DataHub's event stream: its assertion runs and schema changes, from an offset on."""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlencode

import msgspec

from lineage.core.checkup import Checkup
from lineage.core.errors import CatalogError, CatalogForbidden, CatalogUnavailable, LineageError
from lineage.core.urns import column_name, is_asset_urn, is_ours
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Rejected, Unauthorised, chunks

TOPIC = "PlatformEvent_v1"
PAGE = 1000
# DataHub waits this long unless the page fills. Its time to reach Kafka counts, and with none left it reads nothing.
WAIT_SECONDS = 2


class AssertionRan(msgspec.Struct, frozen=True):
    assertion: str
    asset: str
    run_id: str
    passed: bool
    # When it was written to DataHub, until `dated` finds when it ran.
    at: int
    url: str = ""


class ColumnChanged(msgspec.Struct, frozen=True):
    asset: str
    column: str
    what: str
    at: int


class Page(msgspec.Struct, frozen=True):
    offset: str
    is_full: bool
    runs: list[AssertionRan]
    changes: list[ColumnChanged]
    unreadable: int
    # Every dataset whose schema changed, even in a way that breaks nothing.
    reshaped: set[str]


class OffsetRefused(CatalogError):
    """Asking from this offset will never work."""


class _Answer(msgspec.Struct):
    offsetId: str
    events: list[dict[str, Any]] | None = None


class _Stamp(msgspec.Struct):
    time: int


class _Change(msgspec.Struct):
    entityUrn: str
    category: str
    operation: str
    auditStamp: _Stamp
    parameters: dict[str, Any] = {}


def poll(catalog: Catalog, offset: str | None, *, wait: int | None = None) -> Page:
    """Without an offset it starts at the stream's end."""
    query = {"topic": TOPIC, "limit": PAGE, "pollTimeoutSeconds": wait or WAIT_SECONDS}
    path = f"/openapi/v1/events/poll?{urlencode(query | ({'offsetId': offset} if offset else {}))}"
    try:
        answer: _Answer = catalog.call("GET", path, None, _Answer)
    except Unauthorised:
        raise CatalogForbidden("DataHub does not let the token read events. It needs GET_PLATFORM_EVENTS.") from None
    except Rejected as error:
        if error.status not in (404, 405):
            raise
        raise CatalogError("DataHub has no /openapi/v1/events/poll. Its EVENTS_API_ENABLED must be true.") from None
    except CatalogUnavailable as error:
        if "parse offsetId" in str(error):
            raise OffsetRefused("DataHub cannot read the stored offset.") from None
        raise
    found: list[AssertionRan | ColumnChanged] = []
    unreadable = 0
    events = answer.events or []
    for event in events:
        try:
            found += _read(event["value"])
        except (ValueError, KeyError, TypeError, AttributeError):
            unreadable += 1
    runs = [one for one in found if isinstance(one, AssertionRan)]
    changes = [one for one in found if isinstance(one, ColumnChanged)]
    breaking = [one for one in changes if one.what]
    return Page(answer.offsetId, len(events) >= PAGE, runs, breaking, unreadable, {one.asset for one in changes})


def _read(value: str) -> Iterator[AssertionRan | ColumnChanged]:
    envelope = msgspec.json.decode(value)
    if envelope["name"] != "entityChangeEvent":
        return
    # Avro's JSON spells each byte as one character.
    change = msgspec.json.decode(envelope["payload"]["value"].encode("latin-1"), type=_Change)
    urn = change.entityUrn
    given = change.parameters
    at = change.auditStamp.time
    if urn.startswith("urn:li:assertion:") and (change.category, change.operation) == ("RUN", "COMPLETED"):
        # `runResult` is always COMPLETE.
        result = given.get("assertionResult")
        if result in ("SUCCESS", "FAILURE") and not is_ours(urn) and is_asset_urn(given["asserteeUrn"]):
            yield AssertionRan(urn, given["asserteeUrn"], str(given["runId"]), result == "SUCCESS", at)
    elif change.category == "TECHNICAL_SCHEMA" and urn.startswith("urn:li:dataset:"):
        modified = {"RENAME": "was renamed", "TYPE_CHANGE": "changed its type"}.get(
            given.get("modificationCategory", "")
        )
        what = "was dropped" if change.operation == "REMOVE" else modified
        yield ColumnChanged(urn, column_name(given["fieldPath"]) if what else "", what or "", at)


def dated(catalog: Catalog, runs: Collection[AssertionRan]) -> list[AssertionRan]:
    """With the time and link of the run itself, where the index has it: ingestion can be hours late, and repeats."""
    urns = sorted({run.assertion for run in runs})
    known: dict[tuple[str, str, bool], list[tuple[int, str]]] = {}
    for batch in catalog.each(lambda chunk: catalog.entities(queries.ASSERTION_RUNS, chunk)[0], chunks(urns)):
        for entity in batch:
            for event in (entity.get("runEvents") or {}).get("runEvents") or ():
                result = event.get("result") or {}
                key = entity["urn"], event["runId"], result.get("type") == "SUCCESS"
                known.setdefault(key, []).append((event["timestampMillis"], result.get("externalUrl") or ""))
    found = []
    for run in runs:
        earlier = (one for one in known.get((run.assertion, run.run_id, run.passed), ()) if one[0] <= run.at)
        at, url = max(earlier, default=(run.at, ""))
        found.append(msgspec.structs.replace(run, at=at, url=url))
    return found


def examine(catalog: Catalog, *, enabled: bool) -> Iterator[Checkup]:
    if not enabled:
        return
    try:
        poll(catalog, None, wait=1)
    except LineageError as error:
        yield Checkup(
            "event stream", "note", str(error), "Until then, DataHub's events open no incidents and check no models."
        )
    else:
        yield Checkup("event stream", "ok", "answers")

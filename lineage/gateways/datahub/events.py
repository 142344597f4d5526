"""DataHub's event stream: its assertion runs and schema changes, from an offset on."""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlencode

import msgspec

from lineage.core.checkup import Checkup
from lineage.core.errors import CatalogError, CatalogForbidden, CatalogUnavailable, LineageError
from lineage.core.urns import column_name, is_asset_urn, is_ours
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Rejected, Unauthorised, chunks, nested_list
from lineage.gateways.datahub.offsets import Resumption, resume_from

TOPIC = "PlatformEvent_v1"
PAGE = 1000
# DataHub waits this long unless the page fills. The wait includes connecting to Kafka, so a very short one reads
# nothing.
WAIT_SECONDS = 2
# Longer than any retention, so that looking back this far finds the oldest event.
ALL_DAYS = 3650
BREAKING_MODIFICATIONS = {"RENAME": "was renamed", "TYPE_CHANGE": "changed its type"}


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
    # What was lost between the given offset and this page, if anything.
    loss: str


class OffsetRefused(CatalogError):
    """DataHub cannot read this offset, and retrying will not help."""


class _PollResponse(msgspec.Struct):
    offsetId: str
    events: list[dict[str, Any]] | None = None


class _AuditStamp(msgspec.Struct):
    time: int


class _ChangeEvent(msgspec.Struct):
    entityUrn: str
    category: str
    operation: str
    auditStamp: _AuditStamp
    parameters: dict[str, Any] = {}


def poll(catalog: Catalog, offset: str | None, *, wait: int | None = None) -> Page:
    """Reads the next page of events. Without an offset it starts at the stream's end."""
    wait_seconds = wait or WAIT_SECONDS
    if not offset:
        return _parse_page(_request_page(catalog, PAGE, wait_seconds))
    resumption = _find_resumption(catalog, offset)
    response = _request_page(catalog, PAGE, wait_seconds, offsetId=resumption.offset)
    return _parse_page(response, resumption.loss)


def _parse_page(response: _PollResponse, loss: str = "") -> Page:
    events = response.events or []
    parsed: list[AssertionRan | ColumnChanged] = []
    unreadable = 0
    for event in events:
        try:
            parsed += _parse_event(event["value"])
        except (ValueError, KeyError, TypeError, AttributeError):
            unreadable += 1
    changes = [change for change in parsed if isinstance(change, ColumnChanged)]
    return Page(
        offset=response.offsetId,
        is_full=len(events) >= PAGE,
        runs=[run for run in parsed if isinstance(run, AssertionRan)],
        changes=_breaking(changes),
        unreadable=unreadable,
        reshaped={change.asset for change in changes},
        loss=loss,
    )


def _find_resumption(catalog: Catalog, offset: str) -> Resumption:
    # A request for no events is answered at once, with the offset that it would have read from.
    oldest = _request_page(catalog, 0, WAIT_SECONDS, lookbackWindowDays=ALL_DAYS)
    newest = _request_page(catalog, 0, WAIT_SECONDS)
    return resume_from(offset, oldest=oldest.offsetId, newest=newest.offsetId)


def _breaking(changes: list[ColumnChanged]) -> list[ColumnChanged]:
    return [change for change in changes if change.what]


def _request_page(catalog: Catalog, limit: int, wait_seconds: int, **position: object) -> _PollResponse:
    query = {"topic": TOPIC, "limit": limit, "pollTimeoutSeconds": wait_seconds, **position}
    try:
        response: _PollResponse = catalog.call(
            "GET", f"/openapi/v1/events/poll?{urlencode(query)}", None, _PollResponse
        )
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
    return response


def _parse_event(value: str) -> Iterator[AssertionRan | ColumnChanged]:
    envelope = msgspec.json.decode(value)
    if envelope["name"] != "entityChangeEvent":
        return
    # Avro's JSON spells each byte as one character.
    change = msgspec.json.decode(envelope["payload"]["value"].encode("latin-1"), type=_ChangeEvent)
    urn = change.entityUrn
    parameters = change.parameters
    at = change.auditStamp.time
    if urn.startswith("urn:li:assertion:") and (change.category, change.operation) == ("RUN", "COMPLETED"):
        # `runResult` is always COMPLETE.
        result = parameters.get("assertionResult")
        if result in ("SUCCESS", "FAILURE") and not is_ours(urn) and is_asset_urn(parameters["asserteeUrn"]):
            yield AssertionRan(urn, parameters["asserteeUrn"], str(parameters["runId"]), result == "SUCCESS", at)
    elif change.category == "TECHNICAL_SCHEMA" and urn.startswith("urn:li:dataset:"):
        yield _column_change(change)


def _column_change(change: _ChangeEvent) -> ColumnChanged:
    """A change that breaks no reader, such as a new column, has an empty `column` and `what`."""
    what = BREAKING_MODIFICATIONS.get(change.parameters.get("modificationCategory", ""), "")
    if change.operation == "REMOVE":
        what = "was dropped"
    column = column_name(change.parameters["fieldPath"]) if what else ""
    return ColumnChanged(change.entityUrn, column, what, change.auditStamp.time)


def with_run_times(catalog: Catalog, runs: Collection[AssertionRan]) -> list[AssertionRan]:
    """Gives each run its own time and link, where DataHub's index has them.

    An event carries the time of ingestion, which can be hours late and can repeat old runs.
    """
    indexed = _read_indexed_runs(catalog, sorted({run.assertion for run in runs}))
    dated_runs = []
    for run in runs:
        candidates = indexed.get((run.assertion, run.run_id, run.passed), ())
        at, url = max(((at, url) for at, url in candidates if at <= run.at), default=(run.at, ""))
        dated_runs.append(msgspec.structs.replace(run, at=at, url=url))
    return dated_runs


def _read_indexed_runs(catalog: Catalog, assertions: list[str]) -> dict[tuple[str, str, bool], list[tuple[int, str]]]:
    """The times and links of recent runs, by assertion, run id and whether it passed."""
    indexed: dict[tuple[str, str, bool], list[tuple[int, str]]] = {}
    for batch in catalog.map_concurrently(
        lambda chunk: catalog.entities(queries.ASSERTION_RUNS, chunk)[0], chunks(assertions)
    ):
        for assertion in batch:
            for event in nested_list(assertion, "runEvents"):
                result = event.get("result") or {}
                key = assertion["urn"], event["runId"], result.get("type") == "SUCCESS"
                indexed.setdefault(key, []).append((event["timestampMillis"], result.get("externalUrl") or ""))
    return indexed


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

"""Runs, operations, profiles and assertion results, for many entities at once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from sys import intern

from msgspec.structs import replace

from lineage.core.observations import Assertion, AssertionRun, History, Operation, Run, Usage
from lineage.core.snapshot import Asset, Gap
from lineage.core.urns import entity_type, is_ours
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.assertions import read_definitions
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.profiles import read_profiles

POINTS = 400
ASSERTIONS = 1000
# The state of each run costs DataHub a query, so more are fetched only where the first few do not settle it.
RUNS = 5
MORE_RUNS = (40, 300)
RESULTS = 30
MORE_RESULTS = 1000
OUTCOMES = {"SUCCESS": "success", "FAILURE": "failure", "SKIPPED": "skipped", "ERROR": "error"}
ERROR_KEYS = ("error", "error_message", "errormessage", "exception", "message", "failure_reason")
# Database errors quote the offending row.
ROW_VALUES = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+|(?<=\)=\()[^)]*|(?<=row contains \().*|(?<=value )'[^']*'")


def read_histories(catalog: Catalog, assets: Mapping[str, Asset], at: int) -> tuple[dict[str, History], list[Gap]]:
    """`assets` gives each entity's asset. The gaps are entities whose signals could not all be read."""
    wanted = sorted(urn for urn in assets if entity_type(urn) in ("dataset", "dataJob"))
    batches = catalog.each(partial(_read, catalog, assets, at), chunks(wanted))
    histories = [history for batch, _ in batches for history in batch]
    known = read_definitions(catalog, {assertion.urn for history in histories for assertion in history.assertions})
    defined = {
        history.urn: replace(
            history, assertions=tuple(replace(known[one.urn], runs=one.runs) for one in history.assertions)
        )
        for history in histories
    }
    return defined, [gap for _, gaps in batches for gap in gaps]


def _read(
    catalog: Catalog, assets: Mapping[str, Asset], at: int, urns: Sequence[str]
) -> tuple[list[History], list[Gap]]:
    entities, failed = catalog.entities(
        queries.SIGNALS, urns, at=at, points=POINTS, runs=RUNS, assertions=ASSERTIONS, results=RESULTS
    )
    by_urn = {entity["urn"]: entity for entity in entities}
    for count in MORE_RUNS:
        if unsettled := [urn for urn, entity in by_urn.items() if _needs_more_runs(entity.get("runs"), at)]:
            for entity in catalog.entities(queries.MORE_RUNS, unsettled, runs=count)[0]:
                by_urn[entity["urn"]]["runs"] = entity.get("runs") or by_urn[entity["urn"]]["runs"]
    listed = (one for entity in entities for one in (entity.get("assertions") or {}).get("assertions") or ())
    if failing := {one["urn"]: one for one in listed if _needs_more_results(one)}:
        for more in catalog.entities(queries.MORE_RESULTS, list(failing), at=at, results=MORE_RESULTS)[0]:
            failing[more["urn"]].update(more)
    gaps = [Gap(urn, f"DataHub could not list its signals: {message}") for urn, message in failed.items()]
    for urn, entity in by_urn.items():
        if (total := (entity.get("assertions") or {}).get("total", 0)) > ASSERTIONS:
            gaps.append(Gap(urn, f"Only {ASSERTIONS:,} of its {total:,} assertions could be read."))
    return [_history(entity, assets[urn], at) for urn, entity in by_urn.items()], gaps


def _needs_more_runs(page: Json | None, at: int) -> bool:
    """Until the last success before a failure is in view, the onset is unknown."""
    if not page or len(page["runs"] or ()) >= (page["total"] or 0):
        return False
    outcomes = [run.outcome for run in _runs(page, at) if run.outcome != "skipped"]
    return not outcomes or outcomes[0] == "failure"


def _needs_more_results(assertion: Json) -> bool:
    events = (assertion.get("runEvents") or {}).get("runEvents") or ()
    return len(events) == RESULTS and all((event.get("result") or {}).get("type") != "SUCCESS" for event in events)


def _history(entity: Json, asset: Asset, at: int) -> History:
    return History(
        urn=entity["urn"],
        runs=_runs(entity.get("runs") or {}, at),
        operations=tuple(sorted(map(_operation, entity.get("operations") or ()), key=lambda one: (one.at, repr(one)))),
        profiles=read_profiles(entity.get("whole") or [], entity.get("partitions") or [], asset),
        usage=_usage(entity.get("usageStats") or {}),
        assertions=tuple(sorted(_assertions(entity.get("assertions") or {}), key=lambda assertion: assertion.urn)),
    )


def _runs(page: Json, at: int) -> tuple[Run, ...]:
    runs = (_run(run, at) for run in page.get("runs") or () if run)
    return tuple(sorted(filter(None, runs), key=lambda run: (run.ended, run.urn)))


def _run(run: Json, at: int) -> Run | None:
    """None while it is running or waiting for a retry."""
    events = [event for event in run.get("state") or () if event and event["timestampMillis"] <= at]
    ends = [event for event in events if event["status"] == "COMPLETE" and event.get("result")]
    end = max(ends, key=lambda event: event["timestampMillis"], default=None)
    if end is None or end["result"]["resultType"] not in OUTCOMES:
        return None
    properties = run.get("properties") or {}
    outcome = OUTCOMES[end["result"]["resultType"]]
    ended = end["timestampMillis"]
    error = ""
    if outcome == "failure":
        custom = {entry["key"].lower(): entry["value"] for entry in properties.get("customProperties") or ()}
        error = next(filter(None, map(custom.get, ERROR_KEYS)), end["result"].get("nativeResultType") or "")
    starts = [event["timestampMillis"] for event in events if event["status"] == "STARTED"]
    return Run(
        urn=run["urn"],
        started=max((start for start in starts if start <= ended), default=ended),
        ended=ended,
        outcome=outcome,  # type: ignore[arg-type]
        error=ROW_VALUES.sub("…", " ".join(error[:2000].split()))[:300],
        url=_link(properties.get("externalUrl")),
    )


def _link(url: str | None) -> str:
    return url if url and url.lower().startswith(("http://", "https://")) else ""


def _operation(operation: Json) -> Operation:
    kind = operation["operationType"]
    custom = (operation.get("customOperationType") or "").upper()
    if kind == "CUSTOM" and custom.startswith(("ALTER", "GRANT", "REVOKE", "COMMENT", "RENAME")):
        kind = "ALTER"
    return Operation(
        at=operation["lastUpdatedTimestamp"],
        reported_at=operation["timestampMillis"],
        type=intern(kind),
        actor=intern(operation.get("actor") or ""),
        rows=operation.get("numAffectedRows"),
    )


def read_usage(catalog: Catalog, datasets: Sequence[str]) -> dict[str, tuple[Usage, ...]]:
    batches = catalog.each(lambda chunk: catalog.entities(queries.USAGE, chunk)[0], chunks(sorted(datasets)))
    return {one["urn"]: days for batch in batches for one in batch if (days := _usage(one.get("usageStats") or {}))}


def _usage(stats: Json) -> tuple[Usage, ...]:
    counts = [
        (one["bucket"], (one.get("metrics") or {}).get("totalSqlQueries")) for one in stats.get("buckets") or () if one
    ]
    return tuple(
        Usage(day, count) for day, count in sorted((day, count) for day, count in counts if day and count is not None)
    )


def _assertions(page: Json) -> Iterator[Assertion]:
    for assertion in page.get("assertions") or ():
        events = (assertion.get("runEvents") or {}).get("runEvents") or ()
        runs = [_assertion_run(event) for event in events if (event.get("result") or {}).get("type") in OUTCOMES]
        if runs and not is_ours(assertion["urn"]):
            # Of two results at one instant, the failure counts.
            runs.sort(key=lambda run: (run.at, run.outcome == "failure", repr(run)))
            yield Assertion(assertion["urn"], "", runs=tuple(runs))


def _assertion_run(event: Json) -> AssertionRun:
    result = event["result"]
    # The other native results can hold row values.
    counts = [entry["value"] for entry in result.get("nativeResults") or () if entry["key"] == "failures"]
    failures = int(counts[0]) if counts and (counts[0] or "").isdecimal() else result.get("unexpectedCount")
    return AssertionRun(event["timestampMillis"], OUTCOMES[result["type"]], failures, _link(result.get("externalUrl")))  # type: ignore[arg-type]

"""GET /openapi/v1/events/poll."""

import json

import requests

from evaluation.sandbox import Sandbox
from tests.evaluation.sandbox.builders import NOW, assertion_run, dataset, schema, typed_schema, upsert

ORDERS = dataset("größe")
CHECK = "urn:li:assertion:check"


def poll(catalog, **query):
    query = {"topic": "PlatformEvent_v1", "pollTimeoutSeconds": 0, **query}
    return requests.get(f"{catalog.url}/openapi/v1/events/poll", query, timeout=30)


def read(catalog, offset, limit):
    """A full page comes at once."""
    page = poll(catalog, offsetId=offset, limit=limit, pollTimeoutSeconds=1).json()
    values = (json.loads(event["value"])["payload"]["value"] for event in page["events"])
    return [json.loads(value.encode("latin-1")) for value in values], page["offsetId"]


def test_schema_writes_are_events_and_loaded_or_unchanged_ones_are_not(catalog):
    start = poll(catalog).json()["offsetId"]
    catalog.load_records([schema(ORDERS, "a", "b", "c")])
    changed = typed_schema(ORDERS, a="text", d="int", e="date") | {"primaryKeys": ["a"]}
    for _ in range(2):
        upsert(catalog, ORDERS, "schemaMetadata", changed).raise_for_status()

    assert poll(catalog, offsetId=start).json() == {"offsetId": start, "count": 0, "events": []}
    found, offset = read(catalog, start, 5)
    assert [
        (event["operation"], *map(event["parameters"].get, ("fieldPath", "modificationCategory"))) for event in found
    ] == [
        ("MODIFY", "a", "TYPE_CHANGE"),
        ("MODIFY", "b", "RENAME"),
        ("REMOVE", "c", "OTHER"),
        ("ADD", "e", "OTHER"),
        ("MODIFY", "a", "OTHER"),
    ]
    assert {(event["entityUrn"], event["auditStamp"]["time"]) for event in found} == {(ORDERS, NOW)}
    assert poll(catalog).json()["offsetId"] == offset
    assert poll(catalog, lookbackWindowDays=1).json()["offsetId"] == start


def test_an_assertion_run_lags_with_the_hooks_and_outlives_a_restart(tmp_path):
    with Sandbox(state=tmp_path / "state") as catalog:
        start = poll(catalog).json()["offsetId"]
        catalog.faults.lag_indexes()
        upsert(catalog, CHECK, "assertionRunEvent", assertion_run(CHECK, ORDERS, "FAILURE"), is_async=True)
        assert poll(catalog).json()["offsetId"] == start
        catalog.faults.catch_up()
    with Sandbox(state=tmp_path / "state") as catalog:
        [event], _ = read(catalog, start, 1)
    assert (event["entityUrn"], event["category"], event["operation"]) == (CHECK, "RUN", "COMPLETED")
    assert (event["parameters"]["runResult"], event["parameters"]["assertionResult"]) == ("COMPLETE", "FAILURE")


def test_it_refuses_as_datahub_does(catalog):
    queries = {"topic": None}, {"limit": "many"}, {"topic": "Other"}, {"offsetId": "?"}
    assert [poll(catalog, **query).status_code for query in queries] == [400, 400, 500, 500]
    catalog.faults.withhold("events")
    assert (poll(catalog).status_code, poll(catalog).content) == (403, b"")

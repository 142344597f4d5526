"""The controls that tests use: faults, tokens, lag, the request log and restarts."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from evaluation.sandbox import Sandbox, SandboxError
from evaluation.sandbox.rest import log
from tests.evaluation.sandbox.builders import ask, dataset, post, present, read, reads, record, stored, upsert

ORDERS = dataset("orders")
RAW = dataset("raw")
LIVE = {"removed": False}
SYNC = {"X-DataHub-Sync-Index-Update": "true"}
INDEXED = "lineage(input: {direction: UPSTREAM, includeGhostEntities: true}) { total } datasetProfiles { rowCount }"


def upstreams(*urns):
    return reads(ORDERS, *urns)["aspect"]["json"]


def test_a_refusal_strikes_only_matching_requests_and_changes_nothing(catalog):
    fault = catalog.faults.refuse(429, times=2, when=lambda request: request.is_write)
    for _ in range(2):
        assert upsert(catalog, ORDERS, "status", LIVE).status_code == 429
        assert stored(catalog, ORDERS, "status") is None
    assert upsert(catalog, ORDERS, "status", LIVE).ok
    assert (fault.struck, len(catalog.writes), len(catalog.requests)) == (2, 3, 5)


def test_a_write_is_kept_although_the_connection_drops(catalog):
    catalog.faults.drop_connection()
    with pytest.raises(requests.ConnectionError):
        upsert(catalog, ORDERS, "status", LIVE)
    assert stored(catalog, ORDERS, "status")["value"] == LIVE


def test_a_late_answer_comes_after_the_commit_and_holds_up_nobody(catalog):
    arrived = threading.Event()
    catalog.faults.answer_late(3600, when=lambda request: arrived.set() or True)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(upsert, catalog, ORDERS, "status", LIVE)
        assert arrived.wait(30)
        assert stored(catalog, ORDERS, "status")["value"] == LIVE
        assert not writing.done()
        catalog.stop()
        assert isinstance(writing.exception(), requests.ConnectionError)


def test_latency_is_spent_side_by_side(catalog):
    """Each request reads the latency as it begins to wait, so all eight can meet there only if they overlap."""
    meeting = threading.Barrier(8, timeout=30)

    class Latency(int):
        def __truediv__(self, other):
            meeting.wait()
            return 0.01

    catalog.latency_ms = Latency()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: requests.get(f"{catalog.url}/config", timeout=60).ok, range(8)))


def test_forgotten_writes_succeed_and_leave_nothing(catalog):
    catalog.load_records(present(RAW))
    catalog.faults.forget_writes()
    assert upsert(catalog, ORDERS, "status", LIVE).ok
    assert ask(catalog, f'mutation {{ raiseIncident(input: {{type: SQL, resourceUrn: "{ORDERS}"}}) }}')
    assert requests.post(f"{catalog.url}/entities?action=delete", json={"urn": RAW}, timeout=30).ok
    assert [read(catalog, urn, "exists")["exists"] for urn in (ORDERS, RAW)] == [False, True]
    assert len(catalog.writes) == 3


def test_indexes_trail_the_primary_store(catalog, clock):
    catalog.faults.lag_indexes(5)
    upsert(catalog, ORDERS, "upstreamLineage", upstreams(RAW))
    upsert(catalog, ORDERS, "datasetProfile", {"timestampMillis": 1, "rowCount": 7})
    upsert(catalog, ORDERS, "status", LIVE, is_async=True)
    search = '{ searchAcrossEntities(input: {query: "orders"}) { total } }'
    assert stored(catalog, ORDERS, "upstreamLineage") is not None
    assert (ask(catalog, search), stored(catalog, ORDERS, "status")) == ({"total": 0}, None)
    assert read(catalog, ORDERS, INDEXED) == {"lineage": {"total": 0}, "datasetProfiles": []}
    clock.seconds += 5
    assert (ask(catalog, search), stored(catalog, ORDERS, "status")["value"]) == ({"total": 1}, LIVE)
    assert read(catalog, ORDERS, INDEXED) == {"lineage": {"total": 1}, "datasetProfiles": [{"rowCount": 7}]}


def test_a_write_that_asks_to_be_indexed_overtakes_the_lag_for_good(catalog):
    catalog.faults.lag_indexes()
    upsert(catalog, ORDERS, "upstreamLineage", upstreams(RAW))
    upsert(catalog, ORDERS, "upstreamLineage", upstreams(RAW, dataset("more")), SYNC)
    assert read(catalog, ORDERS, INDEXED)["lineage"] == {"total": 2}
    catalog.faults.catch_up()
    assert read(catalog, ORDERS, INDEXED)["lineage"] == {"total": 2}


def test_tokens(catalog):
    catalog.faults.require_tokens("full", read_only=["look"])
    assert requests.get(f"{catalog.url}/config", timeout=30).ok
    statuses = [upsert(catalog, ORDERS, "status", LIVE, token=token).status_code for token in (None, "wrong", "look")]
    assert statuses == [401, 401, 403]
    raising = f'mutation {{ raiseIncident(input: {{type: SQL, resourceUrn: "{ORDERS}"}}) }}'
    assert post(catalog, raising, token="look")["errors"][0]["extensions"]["code"] == 403
    assert ask(catalog, f'{{ entityExists(urn: "{ORDERS}") }}', token="look") is False
    assert upsert(catalog, ORDERS, "status", LIVE, token="full").ok


def test_a_caller_can_see_its_privileges(catalog):
    catalog.faults.require_tokens("full", read_only=["look"])
    catalog.faults.withhold("profiles")
    document = "query($input: GetGrantedPrivilegesInput!) { getGrantedPrivileges(input: $input) { privileges } }"
    for token, can_write in (("full", True), ("look", False)):
        me = ask(catalog, "{ me { corpUser { urn } platformPrivileges { manageTags } } }", token=token)
        asked = {"actorUrn": me["corpUser"]["urn"], "resourceSpec": {"resourceType": "DATASET", "resourceUrn": ORDERS}}
        granted = ask(catalog, document, token=token, input=asked)["privileges"]
        assert (me["platformPrivileges"]["manageTags"], "EDIT_ENTITY" in granted) == (can_write, can_write)
        assert ("VIEW_DATASET_PROFILE" in granted, "VIEW_DATASET_OPERATIONS" in granted) == (False, True)


def test_reads_never_push_a_write_out_of_the_log(catalog, monkeypatch):
    monkeypatch.setattr(log, "LIMIT", 10)
    upsert(catalog, ORDERS, "status", LIVE)
    for _ in range(12):
        stored(catalog, ORDERS, "status")
    assert (len(catalog.requests), [write.method for write in catalog.writes]) == (10, ["POST"])


def test_reset_forgets_data_faults_and_requests(catalog):
    upsert(catalog, ORDERS, "status", LIVE)
    catalog.faults.refuse(503, times=None)
    catalog.faults.require_tokens("full")
    catalog.reset()
    assert (catalog.requests, catalog.writes) == ([], [])
    assert stored(catalog, ORDERS, "status") is None


def test_stopping_cuts_open_connections_and_starting_brings_the_data_back(catalog):
    catalog.load_records(present(ORDERS))
    url = catalog.url
    with requests.Session() as session:
        assert session.get(f"{url}/config", timeout=30).ok
        catalog.stop()
        with pytest.raises(requests.ConnectionError):
            session.get(f"{url}/config", timeout=30)
    assert catalog.start().url == url
    assert stored(catalog, ORDERS, "status")["value"] == LIVE


def test_a_state_file_keeps_versions_events_edges_and_deletions(tmp_path):
    state = tmp_path / "new folder" / "catalog.db"
    versions = [record(ORDERS, "datasetProperties", {"name": f"v{number}"}) for number in range(1, 23)]
    profiles = [record(ORDERS, "datasetProfile", {"timestampMillis": 1, "rowCount": rows}) for rows in (1, 2)]
    with Sandbox(state=state) as first:
        first.load_records([*versions, *profiles, reads(ORDERS, RAW), *present(dataset("doomed"))])
        requests.post(f"{first.url}/entities?action=delete", json={"urn": dataset("doomed")}, timeout=30)
        before = [stored(first, ORDERS, "datasetProperties", version) for version in (0, 2, 3)]
    with Sandbox(state=state) as second:
        assert [stored(second, ORDERS, "datasetProperties", version) for version in (0, 2, 3)] == before
        assert read(second, ORDERS, INDEXED) == {"lineage": {"total": 1}, "datasetProfiles": [{"rowCount": 2}]}
        assert ask(second, '{ searchAcrossEntities(input: {query: "*"}) { total } }') == {"total": 1}
        with pytest.raises(SandboxError, match="another sandbox is using it"):
            Sandbox(state=state)
        second.reset()
    with Sandbox(state=state) as third:
        assert stored(third, ORDERS, "datasetProperties") is None


def test_a_file_that_is_not_a_state_file_is_left_as_it_is(tmp_path):
    text = tmp_path / "notes.txt"
    database = tmp_path / "other.db"
    text.write_text("not a database " * 100)
    connection = sqlite3.connect(database)
    connection.execute("CREATE TABLE theirs (id)")
    connection.close()
    for path in (text, database):
        before = path.read_bytes()
        with pytest.raises(SandboxError, match=path.name):
            Sandbox(state=path)
        assert path.read_bytes() == before

"""Uploads that are small when compressed, and would cost far more to parse."""

import gzip
import json
import tracemalloc

import pytest

from incidents.alerts.intake.large_json import Limit, decode, read_within_limits
from incidents.integrations.dbt.intake import artifacts
from incidents.integrations.dbt.intake.artifacts import Upload
from incidents.integrations.dbt.intake.data_tests import tested_node as node_of_test
from incidents.integrations.dbt.intake.data_tests import tested_rule as rule_of_test
from incidents.integrations.dbt.intake.validation import review
from incidents.models import Delivery
from lineage.core.errors import InvalidInput

MB = 2**20
MANIFEST = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}
RUN = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/run-results/v6.json"}


@pytest.mark.parametrize(
    ("start", "repeated", "fault"),
    [
        (b'{"manifest": {"metadata": {"env": {"a": [', b"{},", "tiny values"),
        (b"", b"[]", "tiny values"),
        (b"[", b'"a long tag", ', "in a row"),
        (b'{"message": "', b'abcdef\\"', "a string of over"),
    ],
)
def test_a_costly_shape_is_refused_long_before_its_end(start, repeated, fault):
    megabyte = gzip.compress(repeated * (MB // len(repeated)))
    pieces = iter([gzip.compress(start), *[megabyte] * 100])
    with pytest.raises(InvalidInput, match=fault):
        for _ in read_within_limits(pieces, "It", Limit(200 * MB, "A_SETTING")):
            pass
    assert len(list(pieces)) > 80


def test_the_sender_is_told_and_nothing_is_stored(desk):
    response = desk.service.client.post("/hooks/dbt/", gzip.compress(b"[]" * MB), content_type="application/json")
    assert (response.status_code, "tiny values" in response.json()["error"]["message"]) == (400, True)
    assert not Delivery.objects.exists()


def test_huge_free_form_fields_are_not_parsed_and_never_read_as_unset():
    huge = {"column_name": "id", "junk": [{}] * 100_000}
    generic = {"name": "unique", "kwargs": huge}
    nodes = {"filtered": {"config": {"where": huge}}, "test": {"test_metadata": generic}}
    run = {"metadata": RUN | {"env": huge}, "results": [], "args": {"sample": huge, "event_time_start": huge}}
    text = json.dumps({"manifest": {"metadata": MANIFEST, "nodes": nodes}, "run_results": run}).encode()
    tracemalloc.start()
    upload = decode(text, Upload, "It")
    flags = upload.run_results.args
    assert (flags.is_sampled, flags.has_event_time_start) == (True, True)
    assert upload.manifest.nodes["filtered"].config.has_filter
    assert upload.run_results.metadata.variables == {}
    assert rule_of_test(upload.manifest.nodes["test"], upload.manifest) is None
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MB


@pytest.mark.parametrize(
    ("node", "node_count", "result"),
    [
        ({}, 40_000, {}),
        ({"tags": ["ab"] * 1000}, 200, {}),
        ({"depends_on": {"nodes": ["ab"] * 1000}}, 200, {}),
        ({"test_metadata": {"kwargs": {"values": ["ab"] * 1000}}}, 200, {}),
        ({}, 1, {"timing": [{}] * 120_000}),
        ({}, 1, {"batch_results": {"failed": [[0, 0]] * 80_000}}),
    ],
)
def test_too_many_of_the_entries_that_we_read_are_refused(monkeypatch, node, node_count, result):
    monkeypatch.setenv("HEADWATER_MAX_ARTIFACT_BYTES", str(5 * MB))
    manifest = {"metadata": MANIFEST, "nodes": dict.fromkeys(range(node_count), node)}
    run = {"metadata": RUN, "results": [{"unique_id": "model.a", "status": "error", **result}]}
    with pytest.raises(InvalidInput, match=r"too many entries.*HEADWATER_MAX_ARTIFACT_BYTES"):
        decode(json.dumps({"manifest": manifest, "run_results": run}).encode(), Upload, "It")


def test_a_flood_of_values_that_are_not_json_is_not_repaired():
    with pytest.raises(InvalidInput, match="not valid JSON"):
        decode(b'{"skipped": [' + b"NaN," * 1_100_000 + b"0]}", dict, "It")


def upload_of(nodes, ran, **run):
    results = [{"unique_id": unique_id, "status": "pass"} for unique_id in ran]
    document = {
        "manifest": {"metadata": MANIFEST, "nodes": nodes},
        "run_results": {"metadata": RUN, "results": results, **run},
    }
    return decode(json.dumps(document).encode(), Upload, "It")


def test_results_that_repeat_a_node_are_refused():
    with pytest.raises(InvalidInput, match="999 results for nodes that already have one"):
        review(upload_of({"test.a": {}}, ["test.a"] * 1000))


@pytest.mark.parametrize(
    ("model", "run"),
    [
        ({"name": "n" * 200_000}, {}),
        ({"schema": "n" * 200_000}, {}),
        ({"tags": ["tag"] * 50_000}, {}),
        ({}, {"metadata": RUN | {"invocation_id": "n" * 200_000}}),
        ({}, {"args": {"sample": [{}] * 50_000}}),
    ],
)
def test_long_text_that_every_result_would_copy_is_refused(model, run):
    tests = {f"test.{number}": {"depends_on": {"nodes": ["model.a"]}} for number in range(100)}
    with pytest.raises(InvalidInput, match="share are too long"):
        review(upload_of({"model.a": model, **tests}, tests, **run))


def test_tests_may_have_long_names_of_their_own():
    tests = {f"test.{number}": {"name": "n" * 120_000, "attached_node": "model.a"} for number in range(100)}
    assert review(upload_of({"model.a": {}, **tests}, tests)).problems == []


@pytest.mark.parametrize(("edges", "subject"), [(100, "model.0"), (20, "model.9")])
def test_singular_tests_share_a_limit_on_their_walks_upstream(monkeypatch, edges, subject):
    monkeypatch.setattr(artifacts, "MAX_EDGES_WALKED", edges)
    chain = {f"model.{number}": {"depends_on": {"nodes": [f"model.{number + 1}"]}} for number in range(9)}
    tests = {f"test.{number}": {"depends_on": {"nodes": ["model.9", "model.0"]}} for number in range(10)}
    manifest = upload_of(chain | tests, tests).manifest
    assert node_of_test(manifest.nodes["test.0"], manifest) == subject

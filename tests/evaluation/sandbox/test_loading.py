import json

import pytest

from evaluation.sandbox import SandboxError
from tests.evaluation.sandbox.builders import ACTOR, NOW, ask, dataset, present, read, record, schema, stamp, stored

ORDERS = dataset("bücher.orders")
RECORDS = [*present(ORDERS), record(ORDERS, "datasetProperties", {"description": "Größe\u2028売上"})]
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False)
LINES = "\n".join(json.dumps(entry, ensure_ascii=False) for entry in RECORDS)


def saved(tmp_path, content, name="catalog.json"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [ARRAY, ARRAY.replace("\n", "\r\n"), LINES.replace("\n", "\r\n\r\n")], ids=len)
def test_encodings_line_ends_and_json_lines_load_alike(catalog, tmp_path, encoding, text):
    assert catalog.load(saved(tmp_path, text.encode(encoding))).loaded == 2
    assert read(catalog, ORDERS, "description") == {"description": "Größe\u2028売上"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (ARRAY[:-30], r"line \d+: this is not JSON"),
        (LINES + "\n{oops}", "line 3: this is not JSON"),
        (LINES + '\n{"rows": NaN}', "line 3: this is not JSON"),
        (ARRAY.replace("売上", "").replace("\u2028", "").encode("latin-1"), "line 4: this is not UTF-8"),
        (ARRAY.replace("false", "NaN"), "line 9: this is not JSON: NaN"),
        (ARRAY.replace('"status"', '"status "'), "record 1: 'status ' is not the name of an aspect"),
        ("[" * 100_000, "nested too deeply"),
        ('{"nodes": {}}', "expected a change proposal"),
        (json.dumps([*RECORDS, 7]), "record 3: expected a change proposal"),
        (json.dumps([*RECORDS, record(ORDERS, "status", {"removed": "no"})]), r"record 3: .*\$\.removed"),
        (LINES + "\n" + json.dumps(record("urn:li:dataset:(a", "status", {})), "line 3: Invalid urn"),
        (json.dumps([*RECORDS, {**RECORDS[0], "aspect": {"value": "{"}}]), "record 3: The aspect's value is not JSON"),
        (json.dumps([*RECORDS, record(ORDERS, "status", {}, lastObserved="today")]), "record 3: .*lastObserved"),
    ],
    ids=lambda value: None if len(value) < 50 else "",
)
def test_a_bad_file_is_named_with_the_place_and_loads_nothing(catalog, tmp_path, content, message):
    with pytest.raises(SandboxError, match=rf"catalog\.json.*{message}") as failure:
        catalog.load(saved(tmp_path, content))
    assert "\n" not in str(failure.value)
    assert read(catalog, ORDERS, "exists") == {"exists": False}


def test_a_missing_file_and_an_empty_folder_are_errors(catalog, tmp_path):
    with pytest.raises(SandboxError, match=r"Cannot read .*absent\.json"):
        catalog.load(tmp_path / "absent.json")
    with pytest.raises(SandboxError, match="holds no metadata files"):
        catalog.load(tmp_path)


def test_serialised_values_snapshots_patches_and_deletions(catalog):
    table = json.loads(
        json.dumps(schema(ORDERS, "id")["aspect"]["json"]).replace("linkedin.", "linkedin.pegasus2avro.")
    )
    aspects = [
        {"com.linkedin.pegasus2avro.schema.SchemaMetadata": {**table, "cluster": None}},
        {"com.linkedin.pegasus2avro.common.Status": {"removed": True}},
        {"com.example.Unheard": {}},
    ]
    snapshot = {"com.linkedin.pegasus2avro.metadata.snapshot.DatasetSnapshot": {"urn": ORDERS, "aspects": aspects}}
    serialised = {"value": '{"name": "Orders"}', "contentType": "application/json"}
    report = catalog.load_records(
        [
            {"proposedSnapshot": snapshot, "auditHeader": None},
            {**record(ORDERS, "datasetProperties", None), "aspect": serialised},
            record(ORDERS, "datasetProperties", [{"op": "add", "path": "/description", "value": "All"}], "PATCH"),
            record(ORDERS, "status", None, "DELETE"),
            record(ORDERS, "usageFeatures", {}),
        ]
    )
    assert (report.loaded, report.skipped, report.unsupported) == (5, {"com.example.Unheard": 1}, {"usageFeatures": 1})
    assert read(catalog, ORDERS, "name description status { removed } schemaMetadata { fields { type } }") == {
        "name": "Orders",
        "description": "All",
        "status": None,
        "schemaMetadata": {"fields": [{"type": "NUMBER"}]},
    }


def test_a_record_was_written_when_it_was_last_observed(catalog):
    catalog.load_records(
        [
            schema(ORDERS, "a", lastObserved=1000),
            schema(ORDERS, "a", lastObserved=2000),
            schema(ORDERS, "b", lastObserved=3000, aspectModified=stamp(3000)),
            *present(ORDERS),
        ]
    )
    old, new = (stored(catalog, ORDERS, "schemaMetadata", version) for version in (1, 0))
    assert (old["auditStamp"]["time"], old["systemMetadata"]["lastObserved"]) == (1000, 2000)
    assert new["auditStamp"] == {"time": 3000, "actor": ACTOR}
    assert stored(catalog, ORDERS, "status")["auditStamp"]["time"] == NOW


def test_whole_numbers_may_have_a_decimal_point(catalog):
    catalog.load_records(
        [record(ORDERS, "datasetProfile", {"timestampMillis": 5.0, "rowCount": 7.0}, lastObserved=5.0)]
    )
    assert json.dumps(stored(catalog, ORDERS, "datasetProfile")["value"]) == '{"timestampMillis": 5, "rowCount": 7}'
    assert json.dumps(stored(catalog, ORDERS, "datasetKey")["auditStamp"]["time"]) == "5"


def test_records_are_copied(catalog):
    given = record(ORDERS, "subTypes", {"typeNames": ["Table"]})
    catalog.load_records([given])
    given["aspect"]["json"]["typeNames"].append("View")
    assert stored(catalog, ORDERS, "subTypes")["value"] == {"typeNames": ["Table"]}


def test_the_showcase_loads_in_any_order_and_has_its_known_lineage(catalog, test_data):
    report = catalog.load(*sorted((test_data / "showcase-ecommerce").iterdir(), reverse=True))
    assert (report.entities, sum(report.skipped.values())) == (1088, 188)
    assert report.unsupported == {"usageFeatures": 28, "storageFeatures": 25, "status": 6}
    assert report.loaded == 3873 - 188 - 59
    measures = dataset("b2fd91.datahub_order_entries.Customer_Analytics_Measures", "powerbi")
    document = "query($input: SearchAcrossLineageInput!) { searchAcrossLineage(input: $input) { total } }"
    assert ask(catalog, document, input={"urn": measures, "direction": "UPSTREAM"}) == {"total": 71}


def test_the_showcases_data_loads_without_its_property_definitions(catalog, test_data):
    assert catalog.load(test_data / "showcase-ecommerce/02-data.json").unsupported["structuredProperties"] == 67


def test_dbts_output_shows_its_failed_model_and_test(catalog, test_data):
    catalog.load(test_data / "jaffle-shop/broken.json")
    customers, orders = (dataset(f"jaffle_shop.main.stg_{name}", "dbt") for name in ("customers", "orders"))
    runs = read(catalog, customers, "runs(direction: OUTGOING) { runs { state(limit: 1) { result { resultType } } } }")
    assert runs == {"runs": {"runs": [{"state": [{"result": {"resultType": "FAILURE"}}]}]}}
    assert read(catalog, orders, "health { message }")["health"][1] == {"message": "1 of 3 assertions are failing"}

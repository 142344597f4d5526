"""`headwater trust`, from the catalog to the terminal."""

import json
import shlex

from evaluation.benchmarks import trust as benchmark
from evaluation.estate.records import dataset_urn
from lineage.core.times import HOUR
from tests.fixtures.desk import now

# As the Provenance project published them: upstream, score, grade and findings. Last, the whole chain's length.
PUBLISHED = {
    ("powerbi", "datahub_order_entries.Customer_Analytics_Measures"): (13, 23, "F", 4, 71),
    ("powerbi", "datahub_order_entries.Geographic_Measures"): (13, 23, "F", 4, 71),
    ("looker", "order-entry-looker.view.order_details"): (13, 23, "F", 4, 71),
    ("snowflake", "order_entry_db.analytics.order_details"): (23, 45, "D", 3, 70),
    ("dbt", "order_entry_db.order_entry.orders"): (1, 51, "D", 4, 5),
    ("snowflake", "order_entry_db.order_entry.customers"): (0, 70, "C", 2, 4),
    ("snowflake", "order_entry_db.order_entry.products"): (0, 70, "C", 2, 4),
    ("snowflake", "order_entry_db.order_entry.warehouses"): (0, 70, "C", 2, 4),
}


def facts(result):
    return {finding["check"]: [item["summary"] for item in finding["evidence"]] for finding in result["findings"]}


def test_the_showcase_gives_the_published_scores_and_shares_its_walks(trust, catalog, test_data):
    catalog.load(test_data / "showcase-ecommerce")
    urns = [dataset_urn(f"b2fd91.{name}", platform) for platform, name in PUBLISHED]
    code, narrow = trust(*urns, "--max-hops", "2", "--no-jobs", "--no-siblings")
    rows = [(report["upstream"], report["score"], report["grade"], len(report["findings"])) for report in narrow]
    assert (code, rows) == (0, [row[:4] for row in PUBLISHED.values()])
    assert [report["upstream"] for report in trust(*urns, "--no-siblings")[1]] == [row[4] for row in PUBLISHED.values()]
    code, [whole] = trust(urns[0])
    # Twelve dbt nodes are one with their tables.
    assert (code, whole["upstream"], whole["unverified"]) == (0, 71 - 12, False)
    measured = benchmark.count_requests(catalog, "it")
    assert "all 67 datasets" in measured.name
    assert measured.value <= 3 * measured.baseline
    assert not catalog.writes


def test_the_benchmark_needs_no_data():
    [measured] = benchmark.measure(None)
    assert measured.met
    assert measured.name == "Grading all 67 datasets of a generated catalog"


def test_only_other_peoples_open_incidents_and_failing_assertions_count(trust, shop):
    shop.incident("headwater-1", shop.mart), shop.incident("over", shop.mart, "RESOLVED")
    shop.assertion(shop.mart, "mended", {now() - 2 * HOUR: "FAILURE", now() - HOUR: "SUCCESS"})
    first = len(shop.records)
    theirs = shop.assertion(shop.mart, "gate", {now() - HOUR: "FAILURE"})
    shop.records[first:] = json.loads(json.dumps(shop.records[first:]).replace(theirs, "urn:li:assertion:headwater-1"))
    shop.load()
    [clean] = trust("shop.mart")[1]
    assert (clean["score"], clean["grade"], clean["unverified"], clean["findings"]) == (100, "A", False, [])
    assert "holds" in clean["gaps"][0]["reason"]

    shop.incident("late", shop.raw)
    shop.assertion(shop.mart, "unique", {now() - 2 * HOUR: "FAILURE", now() - HOUR: "ERROR"})
    shop.load()
    code, [sick] = trust("shop.mart")
    assert (code, sick["score"], sick["grade"]) == (0, 84, "D")
    failing, late = facts(sick)["unhealthy"]
    assert failing.startswith("shop.mart failed the check unique")
    assert late == "shop.raw has an active incident: late"


def test_siblings_are_one_asset_and_one_hop(trust, shop):
    parent = shop.raw
    for number in range(6):
        table, parent = shop.dbt_model(f"shop.step_{number}", [parent], description="A step.")
        shop.own(parent, "data")
    shop.load()
    assert [(report["asset"], report["score"], report["upstream"]) for report in trust(parent)[1]] == [(table, 100, 6)]
    code, [near] = trust(table, "--max-hops", "1")
    assert (code, near["upstream"], near["complete"], near["unverified"]) == (0, 1, True, True)
    assert not trust(table, "--max-hops", "6")[1][0]["unverified"]


def test_labels_stewards_and_edited_descriptions_are_found_and_can_be_checked(trust, shop, tmp_path, datahub_cli):
    loose = shop.table("shop.loose", columns={"email": "TEXT"})
    term = "urn:li:glossaryTerm:1598cf93"
    stamp = {"time": 0, "actor": "urn:li:corpuser:ana"}
    shop.add(term, "glossaryTermInfo", {"name": "Secret", "definition": "", "termSource": "INTERNAL"})
    labelled = {"fieldPath": "email", "glossaryTerms": {"terms": [{"urn": term}], "auditStamp": stamp}}
    shop.add(loose, "editableSchemaMetadata", {"editableSchemaFieldInfo": [labelled]})
    shop.add(loose, "editableDatasetProperties", {"description": "Typed in by hand."})
    top = shop.table("shop.top", [loose, dataset_urn("shop.ghost")])
    shop.tag(top, "secret")
    shop.load()
    assert set(facts(trust(top)[1][0])) == {"ownership", "documentation"}
    (tmp_path / "headwater.yaml").write_text("signals: {sensitive: [Secret]}")
    [found] = trust(top)[1]
    assert facts(found) | {"ownership": None} == {
        "sensitive_unowned": ["shop.loose has the column email labelled Secret and has no owner"],
        "ownership": None,
        "documentation": ["shop.ghost has no description: DataHub knows it only from lineage"],
        "no_steward": ["shop.top is labelled secret and has no data steward"],
    }
    shown = datahub_cli(shop.catalog.url, *shlex.split(found["findings"][0]["evidence"][0]["reproduce"])[1:])
    assert term in shown.stdout, shown.stderr
    assert "ownership" not in json.loads(shown.stdout), shown.stderr
    shop.add(top, "ownership", {"owners": [{"owner": "urn:li:corpuser:ana", "type": "DATA_STEWARD"}]})
    shop.load()
    assert "no_steward" not in facts(trust(top)[1][0])


def test_a_cut_off_walk_exits_2_and_does_not_cut_off_the_others(trust, shop, tmp_path):
    other = shop.table("yard.child", [shop.table("yard.parent")])
    shop.load()
    (tmp_path / "headwater.yaml").write_text("limits: {assets_per_walk: 2}")
    code, [cut, whole, unknown] = trust(shop.mart, other, "nothing.here")
    assert (code, cut["complete"], cut["unverified"], whole["unverified"]) == (2, False, True, False)
    assert (unknown["asset"], unknown["error"]["code"]) == ("nothing.here", "asset_unknown")
    assert (trust(shop.mart)[0], trust(other)[0]) == (2, 0)
    shop.catalog.stop()
    code, lines = trust(shop.mart, other)
    assert (code, [line["error"]["code"] for line in lines]) == (2, ["catalog_unavailable"] * 2)


def test_the_terminal_report_keeps_names_as_text(trust, shop):
    top = shop.table("shop.top", [shop.table("[red]raw\x1b[2J")])
    shop.load()
    text = trust(top, text=True)[1]
    assert "GRADE C  shop.top  65 of 100" in text
    assert "+20  Give an owner" in text
    assert "[red]raw\\x1b[2J has no owner" in text
    assert "\x1b" not in text
    assert "GRADE B (unverified)" in trust(shop.raw, text=True)[1]


def test_what_the_token_may_not_read_is_neither_blamed_nor_trusted(trust, shop):
    shop.tag(shop.raw, "7f3a")
    shop.load()
    for hidden in (shop.staged, "urn:li:tag:7f3a"):
        shop.catalog.faults.forbid_reading(hidden)
        code, [result] = trust(shop.mart)
        assert (code, result["unverified"], result["findings"]) == (2, True, [])
        assert any("may not read" in gap["reason"] for gap in result["gaps"])


def test_a_model_is_graded_through_its_features(trust, shop):
    feature = shop.feature("customers", "spend", [shop.mart])
    shop.add(feature, "editableMlFeatureProperties", {"description": "Last month's."})
    model = shop.model("churn", [feature])
    shop.load()
    [result] = trust(model)[1]
    assert (result["upstream"], facts(result)) == (4, {"ownership": ["spend has no owner"]})

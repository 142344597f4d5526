"""From DataHub's records to a blast radius."""

import pytest

from evaluation.estate.records import dataset_urn, field_urn
from lineage.core.asset_rules import AssetRule
from lineage.core.errors import InvalidInput
from lineage.core.limits import Limits
from lineage.core.times import DAY
from lineage.core.urns import name_of
from lineage.gateways.recalls.blast_radius import map_impact
from lineage.signals.policy import DiagnosisPolicy

PATIENTS = {"id": "BIGINT", "billing_amount": "DOUBLE", "age": "BIGINT"}


def impact(site, urn, column=None, *rules):
    site.publish()
    return map_impact(site.catalog, DiagnosisPolicy(assets=rules), urn, at=site.now, column=column)


def reached(result, fact="certainty"):
    return {name_of(one.asset).rpartition(".")[2]: getattr(one, fact) for one in result.assets}


def mart(site, name, parent, sql=None, **columns):
    """With an empty `sql`, DataHub has none."""
    derived = {column: [(parent, source)] for column, source in columns.items()}
    urn = site.estate.table(f"{site.db}.{name}", [parent], derived=derived)
    outputs = ", ".join(f"{source} AS {column}" for column, source in columns.items())
    if sql := f"select {outputs} from {name_of(parent)}" if sql is None else sql:
        site.estate.add(urn, "viewProperties", {"materialized": True, "viewLogic": sql, "viewLanguage": "SQL"})
    return urn


@pytest.fixture
def patients(site):
    return site.estate.table(f"{site.db}.patients", columns=PATIENTS)


def test_only_what_reads_the_column_is_reached(site, patients):
    billing = mart(site, "billing", patients, total="billing_amount", id="id")
    demographics = mart(site, "demographics", patients, "select age from patients", age="age")
    mart(site, "ids", billing, id="id")
    site.estate.dashboard(f"{site.db}.revenue", [mart(site, "sums", billing, amount="total")])
    site.estate.dashboard(f"{site.db}.ages", [demographics])
    result = impact(site, patients, "BILLING_AMOUNT")
    assert reached(result, "columns") == {"revenue": (), "billing": ("total",), "sums": ("amount",)}
    assert set(reached(result).values()) == {"affected"}
    assert result.spared == (demographics, dataset_urn(f"{site.db}.ids"))
    assert len(impact(site, patients).assets) == 6


@pytest.mark.parametrize(
    "sql",
    [
        "select age from patients where billing_amount > 0",
        "select age from patients p join t on p.billing_amount = t.x",
        "with renamed as (select age, billing_amount as paid from patients) select age from renamed where paid > 0",
        "select age from (select distinct age, billing_amount from patients) as pairs",
        "select age from (select age, billing_amount from patients group by 1, 2) as pairs",
        "select age from patients order by billing_amount desc limit 10",
        "select age from (select age, billing_amount from patients order by 2 limit 10) as top",
        "select age from (select age, billing_amount from patients except select 1, 2) as rest",
        "with renamed (age, paid) as (select age, billing_amount from patients) select age from renamed where paid > 0",
        "select age from (select 1 age, 2 paid union all select age, billing_amount from patients) u where paid > 0",
        "select md5(p::text) as age from patients p",
        "",
        "select age from {{ ref('patients') }} {% if recent %} where (((",
    ],
)
def test_a_column_that_is_read_without_lineage_makes_all_below_possible(site, patients, sql):
    mart(site, "below", mart(site, "filtered", patients, sql, age="age"), years="age")
    assert reached(impact(site, patients, "billing_amount")) == {"filtered": "possible", "below": "possible"}


def test_missing_or_broken_column_lineage_proves_nothing(site, patients):
    mart(site, "missing", patients)
    mart(site, "broken", patients, x="renamed_since")
    site.estate.schema(mart(site, "untraced", patients, age="age"), PATIENTS)
    result = impact(site, patients, "billing_amount")
    assert reached(result) == dict.fromkeys(("missing", "broken", "untraced"), "possible")
    assert "renamed_since" in reached(result, "doubt")["broken"]


def test_it_goes_through_features_to_models_and_their_deployments(site, patients):
    estate = site.estate
    feature = estate.feature(site.db, "spend", [patients])
    estate.feature_table(f"{site.db}.features", [feature])
    undescribed = f"urn:li:mlModelDeployment:(urn:li:dataPlatform:sagemaker,{site.db}.undescribed,PROD)"
    served = [estate.deployment(f"{site.db}.live"), estate.deployment(f"{site.db}.off", "OUT_OF_SERVICE"), undescribed]
    model = estate.model(f"{site.db}.churn", [feature], served)
    estate.model(f"{site.db}.shelved", [feature])
    result = impact(site, patients, "billing_amount")
    assert reached(result, "severity") == {
        **dict.fromkeys(("churn", "live", "undescribed"), "critical"),
        **dict.fromkeys(("shelved", "off"), "high"),
        **dict.fromkeys(("spend", "features"), "medium"),
    }
    assert reached(result, "path")["live"] == (patients, feature, model, served[0])
    assert (reached(result, "type")["features"], result.complete) == ("mlFeatureTable", True)


def test_a_job_is_reached_with_what_it_writes(site, patients):
    estate = site.estate
    copy = estate.table(f"{site.db}.copy")
    other = estate.table(f"{site.db}.other")
    job = estate.job(
        site.db, "copies", inputs=[patients], outputs=[copy], derived={"x": [(patients, "billing_amount")]}
    )
    estate.job(site.db, "ignores", inputs=[patients], outputs=[other], derived={"x": [(patients, "age")]})
    estate.job(site.db, "exports", inputs=[patients])
    estate.job(site.db, "follows", after=[job])
    result = impact(site, patients, "billing_amount")
    # Nothing says what the job that writes `other` filters on.
    possible = dict.fromkeys(("follows", "ignores", "other"), "possible")
    assert reached(result) == {"copy": "affected", "copies": "affected", "exports": "affected", **possible}
    assert reached(result, "path")["copy"] == (patients, job, copy)


@pytest.mark.parametrize("hook", [True, False])
def test_a_dbt_model_and_its_table_are_one_consumer_from_either_side(sandbox_site, catalog, hook):
    site = sandbox_site
    catalog.sibling_hook = hook
    source, source_node = site.estate.dbt_model("db.s.source", columns=PATIENTS)
    table, node = site.estate.dbt_model(
        "db.s.reader", [source], columns={"x": "DOUBLE"}, derived={"x": [(source, "age")]}
    )
    site.estate.dbt_model("db.s.from_node", [source_node])
    for asked in (source, source_node):
        result = impact(site, asked, "age")
        assert (result.asset, reached(result)) == (source, {"reader": "affected", "from_node": "possible"})
        assert (result.assets[0].asset, result.assets[0].aliases) == (table, (node,))


def test_it_is_ranked_by_criticality_usage_and_production_and_grouped_by_owner(sandbox_site):
    site = sandbox_site
    source = site.estate.table("db.source")
    urns = {name: site.estate.table(f"db.{name}", [source]) for name in ("quiet", "busy", "tagged", "declared")}
    site.estate.lineage(dataset_urn("db.dev").replace("PROD", "DEV"), [source])
    site.estate.tag(urns["tagged"], "tier1")
    usage = {
        "timestampMillis": site.now - 2 * DAY,
        "totalSqlQueries": 500,
        "eventGranularity": {"unit": "DAY", "multiple": 1},
    }
    site.estate.add(urns["busy"], "datasetUsageStatistics", usage)
    site.estate.own(urns["busy"], "team")
    result = impact(site, source, None, AssetRule("declared", critical=True))
    ranked = [("declared", "critical"), ("tagged", "critical"), ("busy", "high"), ("quiet", "medium"), ("dev", "low")]
    assert list(reached(result, "severity").items()) == ranked
    assert {owner: len(group) for owner, group in result.by_owner().items()} == {"": 4, "urn:li:corpGroup:team": 1}


def test_loops_end_and_a_deleted_consumer_is_left_out(site, patients):
    site.estate.lineage(patients, [mart(site, "loop", patients)])
    site.estate.add(mart(site, "deleted", patients), "status", {"removed": True})
    assert reached(impact(site, patients)) == {"loop": "affected"}


def test_the_lineage_cache_does_not_hide_consumers(sandbox_site, catalog):
    source = sandbox_site.estate.table("db.source")
    sandbox_site.publish()
    catalog.faults.freeze_lineage_cache(source)
    for number in range(19):
        sandbox_site.estate.table(f"db.reader{number}", [source])
    assert len(impact(sandbox_site, source).assets) == 19


def test_a_cut_off_walk_is_incomplete_and_a_misspelt_column_an_error(site, patients):
    mart(site, "b", mart(site, "a", patients))
    with pytest.raises(InvalidInput, match="Did you mean billing_amount"):
        impact(site, patients, "biling_amount")
    site.catalog.limits = Limits(assets_per_walk=2)
    result = impact(site, patients)
    assert (result.complete, "assets_per_walk" in result.gaps[0].reason) == (False, True)


def test_the_showcase_is_mapped_down_to_its_dashboards(sandbox_site, catalog, test_data):
    catalog.load(test_data / "showcase-ecommerce")
    orders = dataset_urn("b2fd91.order_entry_db.order_entry.orders", "postgres")
    whole = impact(sandbox_site, orders)
    by_column = impact(sandbox_site, orders, "order_total")
    assert whole.complete
    assert {one.type for one in whole.assets} == {"dataJob", "dataset", "chart", "dashboard"}
    assert {one.asset for one in by_column.assets if one.certainty == "affected"} < {one.asset for one in whole.assets}


def tableau_source(site, name, parent, columns, **calculated):
    """`columns` maps its own to the parent's. As Tableau's connector writes it, a calculated field has one hop."""
    urn = dataset_urn(f"{site.db}.{name}", "tableau")
    derived = {own: [(parent, source)] for own, source in columns.items()}
    derived |= {own: [(urn, source) for source in sources] for own, sources in calculated.items()}
    types = dict.fromkeys(derived, "REAL")
    return site.estate.table(f"{site.db}.{name}", [parent], platform="tableau", columns=types, derived=derived)


def sheet(site, name, source, column):
    urn = f"urn:li:chart:(tableau,{site.db}.{name})"
    stamp = {"time": 0, "actor": "urn:li:corpuser:etl"}
    info = {"title": name, "description": "", "lastModified": {"created": stamp, "lastModified": stamp}}
    site.estate.add(urn, "chartInfo", {**info, "inputs": [{"string": source}]})
    site.estate.add(urn, "inputFields", {"fields": [{"schemaFieldUrn": field_urn(source, column)}]})
    return urn


def test_calculated_fields_carry_a_bad_column_to_their_charts_and_readers(site, patients):
    columns = {"Amount": "billing_amount", "Age": "age"}
    source = tableau_source(site, "sales", patients, columns, Margin=["Amount"], Rate=["Margin", "Age"], Decade=["Age"])
    embedded = tableau_source(site, "embedded", source, {"Share": "Rate"}, Rank=["Share"])
    margins = sheet(site, "margins", source, "Margin")
    sheet(site, "ranks", embedded, "Rank")
    decades = sheet(site, "decades", source, "Decade")
    result = impact(site, patients, "billing_amount")
    assert reached(result, "columns") == {
        "sales": ("amount", "margin", "rate"),
        "embedded": ("rank", "share"),
        "margins": (),
        "ranks": (),
    }
    assert (reached(result)["margins"], result.spared) == ("affected", (decades,))
    assert list(reached(result, "path")["margins"]) == [patients, source, margins]
    # Also from the dataset that has them, and never backwards.
    assert set(reached(impact(site, source, "Amount"))) == {"embedded", "margins", "ranks"}
    assert set(reached(impact(site, source, "Rate"))) == {"embedded", "ranks"}


def test_calculated_fields_keep_a_doubt_and_may_form_a_loop(site, patients):
    untraced = mart(site, "untraced", patients, age="age")
    site.estate.schema(untraced, PATIENTS)
    source = tableau_source(site, "sales", untraced, {"amount": "billing_amount"}, a=["amount", "b"], b=["a"])
    sheet(site, "looped", source, "b")
    assert reached(impact(site, patients, "billing_amount"))["looped"] == "possible"


def test_links_inside_a_dataset_do_not_say_what_it_reads_of_its_parent(site, patients):
    source = tableau_source(site, "sales", patients, {}, margin=["amount"])
    sheet(site, "margins", source, "margin")
    assert reached(impact(site, patients, "billing_amount")) == {"sales": "possible", "margins": "possible"}

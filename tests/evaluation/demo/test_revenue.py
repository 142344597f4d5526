import json
import shutil
from decimal import Decimal

import duckdb
import pytest

from evaluation.demo import ledger, revenue
from evaluation.demo.company import build_company
from evaluation.demo.dbt_ingestion import ingest as ingest_project
from evaluation.demo.dbt_project import Project
from evaluation.demo.paths import registry_file, sqlite_url
from evaluation.demo.seeding import create_files, ingest
from evaluation.estate.records import Estate, dataset_urn
from incidents.policy import Policy
from incidents.policy.yaml_file import read_policy
from lineage.core.times import DAY, parse_time
from lineage.core.urns import name_of
from lineage.gateways.backups.store import Store
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.blast_radius import map_impact
from tests.fixtures.desk import now

pytestmark = pytest.mark.slow

SOURCE, MART = (dataset_urn(name, "duckdb") for name in (ledger.SOURCE, revenue.MART))


@pytest.fixture
def reader(catalog):
    with Catalog(CatalogSettings(catalog.url)) as reader:
        yield reader


@pytest.fixture
def company(catalog, reader, founded):
    catalog.load_records(build_company(founded, now())[0].records)
    return reader


def impact(reader):
    return map_impact(reader, Policy().diagnosis, SOURCE, at=now(), column="amount")


def diagnose(reader, home, at):
    policy = read_policy(home / "headwater.yaml") if home else Policy()
    investigator = Investigator(reader, policy.diagnosis, warehouses=policy.warehouses, base=home)
    return investigator.diagnose(MART, at=at, column="revenue")[1]


def sql(home, statement):
    with duckdb.connect(home / revenue.WAREHOUSE) as database:
        return database.execute(statement).fetchall()


def test_the_amount_reaches_seven_assets_and_spares_the_sibling(company):
    found = impact(company)

    assert sorted((consumer.type, name_of(consumer.asset).rpartition(".")[2]) for consumer in found.assets) == [
        ("dashboard", "Revenue by region"),
        ("dataset", "monthly_revenue"),
        ("dataset", "stg_booked_orders"),
        ("mlFeature", "recent_revenue"),
        ("mlFeatureTable", "revenue_features"),
        ("mlModel", "revenue_forecast_2"),
        ("mlModelDeployment", "revenue-forecast-endpoint"),
    ]
    assert (found.complete, {consumer.certainty for consumer in found.assets}) == (True, {"affected"})
    assert list(map(name_of, found.spared)) == ["billing.analytics.orders_by_channel"]


def test_the_sibling_is_spared_only_for_what_its_sql_says(catalog, reader, tmp_path):
    folder = shutil.copytree(ledger.PROJECT, tmp_path / "billing")
    model = folder / "models/marts/orders_by_channel.sql"
    model.write_text(model.read_text().replace("count(order_id)", "count(nullif(amount, 0))"))
    estate = Estate(now())
    ingest_project(estate, Project(folder), ledger.findings()[0].columns, platform="duckdb", domain="finance")
    catalog.load_records(estate.records)

    reached = {name_of(consumer.asset): consumer.columns for consumer in impact(reader).assets}

    assert reached["billing.analytics.orders_by_channel"] == ("orders",)


@pytest.mark.parametrize("days_later", [0, 20])
@pytest.mark.parametrize("with_policy", [False, True])
def test_the_diagnosis_blames_the_amount_and_a_snapshot_precedes_it(company, home, with_policy, days_later):
    diagnosis = diagnose(company, home if with_policy else None, now() + days_later * DAY)

    (cause,) = diagnosis.causes
    assert (cause.asset, cause.column, cause.confidence) == (SOURCE, "amount", "certain")
    assert {(suspect.column, suspect.on_path) for suspect in diagnosis.rejected} == {
        ("amount", True),
        ("revenue", True),
    }
    assert any(item.source == "probe" for item in cause.evidence) == with_policy
    store = Store(home / "snapshots")
    (snapshot,) = map(store.read, store.manifests())
    assert snapshot.taken_at < parse_time(cause.last_good) < parse_time(cause.onset) < now()


def test_one_version_was_trained_before_the_mistake_and_the_champion_after(first_home, company):
    from mlflow import MlflowClient

    url = sqlite_url(registry_file(first_home))
    client = MlflowClient(url, url)
    (cause,) = diagnose(company, None, now()).causes
    first, second = (client.get_run(client.get_model_version("revenue_forecast", version).run_id) for version in "12")

    assert str(client.get_model_version_by_alias("revenue_forecast", "champion").version) == "2"
    assert (first.info.status, second.info.status) == ("FINISHED", "FINISHED")
    assert first.info.end_time < parse_time(cause.last_good) - DAY < parse_time(cause.onset) < second.info.start_time
    assert second.data.metrics["rmse"] > 5 * first.data.metrics["rmse"]


def test_a_later_start_neither_breaks_a_repaired_warehouse_nor_adds_to_its_history(home, catalog, monkeypatch):
    amount = f"SELECT amount FROM {ledger.SOURCE} WHERE order_id = {ledger.ORDER}"
    sent = []
    monkeypatch.setattr("evaluation.estate.emitting.emit", lambda records, url: sent.append(json.dumps(records)))
    ingest(home, now(), catalog.url)
    assert sql(home, amount) == [(Decimal("14280.00"),)]
    sql(home, f"UPDATE {ledger.SOURCE} SET amount = 142.80 WHERE amount > 1000")
    registry = registry_file(home).read_bytes()

    create_files(home, now() + 3 * DAY)
    ingest(home, now() + 3 * DAY, catalog.url)

    assert sql(home, amount) == [(Decimal("142.80"),)]
    assert (registry_file(home).read_bytes(), len(Store(home / "snapshots").manifests())) == (registry, 1)
    assert [("billing." in records, "deliveries." in records) for records in sent] == [(True, True), (False, True)]

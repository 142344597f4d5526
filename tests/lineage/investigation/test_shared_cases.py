"""Twelve dbt projects with known answers, each on its first day in the catalog and after weeks of profiles."""

import json

import msgspec
import pytest
import yaml

from evaluation.estate.records import dataset_urn
from evaluation.sandbox import Sandbox
from lineage.core.times import parse_time
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.investigation.shop import blamed_tables

pytestmark = pytest.mark.slow

CATALOGS = ("day_one", "monitored")
# Its fault is an edit, and a catalog's first day has no earlier SQL.
UNDECIDABLE = (8, "day_one")


@pytest.fixture(scope="module")
def folder(test_data):
    if not (test_data / "incidents").is_dir():
        pytest.skip("HEADWATER_TEST_DATA has no incidents folder")
    return test_data / "incidents"


@pytest.fixture(scope="module")
def investigator(folder):
    entries = yaml.safe_load((folder / "headwater.yaml").read_text())["warehouses"]
    warehouses = msgspec.convert(entries, list[WarehousePolicy])
    with Sandbox() as sandbox, Catalog(CatalogSettings(sandbox.url)) as reader:
        sandbox.load(folder / "catalog.json")
        yield Investigator(reader, DiagnosisPolicy(), warehouses=warehouses, base=folder)


@pytest.mark.parametrize("known", CATALOGS)
@pytest.mark.parametrize("number", range(1, 13))
def test_each_case_gives_its_answer(investigator, folder, number, known):
    case = json.loads((folder / "answers.json").read_text())[number - 1]
    urn = dataset_urn(case["ask"][CATALOGS.index(known)], "duckdb")
    _, diagnosis = investigator.diagnose(urn, at=parse_time(case["at"]), column=case["column"])
    if case["cause"] is None:
        assert diagnosis.verdict == "healthy", diagnosis.summary
    elif (number, known) == UNDECIDABLE:
        assert diagnosis.verdict != "healthy", diagnosis.summary
        assert blamed_tables(diagnosis) <= {case["cause"]}, diagnosis.summary
    else:
        assert blamed_tables(diagnosis) == {case["cause"]}, diagnosis.summary

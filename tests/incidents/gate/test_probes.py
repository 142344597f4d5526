"""A model whose tables DataHub has not profiled."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from incidents.diagnosis.services.replay import replay_check
from incidents.models import ProbeRecord
from incidents.models.gate import GateCheck
from tests.fixtures.desk import now

pytestmark = pytest.mark.slow

COLUMNS = {"id": "int4", "amount": "int4", "note": "text"}


class Unprofiled:
    """One table with the amounts 0 to 99, and a model that reads only those."""

    def __init__(self, shop, folder, platform):
        self.policy = folder / "headwater.yaml"
        self.platform = platform
        self.file = folder / f"bank.{platform}"
        self.table = shop.change(lambda estate: estate.table("main.loans", platform=platform, columns=COLUMNS))
        self.model = shop.change(lambda estate: estate.model("risk", [estate.feature("loans", "amount", [self.table])]))
        self.run("CREATE TABLE loans (id INT, amount INT, note TEXT)")
        self.run("INSERT INTO loans VALUES " + ", ".join(f"({number}, {number}, 'x')" for number in range(100)))

    def list_warehouse(self, more=""):
        entry = f"{{platform: {self.platform}, url: '{self.platform}:///{self.file}'}}"
        self.policy.write_text(f"warehouses: [{entry}]\n{more}")

    def run(self, sql):
        connection = duckdb.connect(self.file) if self.platform == "duckdb" else sqlite3.connect(self.file)
        with closing(connection):
            rows = connection.execute(sql).fetchall()
            connection.commit()
        return rows


@pytest.fixture
def bank(shop, tmp_path, request):
    return Unprofiled(shop, tmp_path, getattr(request, "param", "duckdb"))


def test_it_warns_until_a_baseline_has_probed_the_warehouse(shop, bank):
    shop.accept(bank.model)
    assert shop.found(bank.model) == ("warn", [("unprofiled", bank.model, None)])
    bank.list_warehouse()
    assert shop.check(bank.model)["verdict"] == "warn"

    shop.accept(bank.model)
    result = shop.check(bank.model)
    assert (result["verdict"], result["coverage"]["profiled"]) == ("clear", 1)
    assert shop.ask("baselines", bank.model)["plan"] is None


@pytest.mark.parametrize("bank", ["duckdb", "sqlite"], indirect=True)
def test_each_kind_of_drift_is_found_by_probes(shop, bank):
    bank.list_warehouse("gate: {thresholds: {mean_shift: 1}}")
    shop.accept(bank.model)
    for change, kinds, observed in (
        ("UPDATE loans SET note = NULL", [], None),
        ("UPDATE loans SET amount = 70", [], None),
        ("UPDATE loans SET amount = 90", ["mean_shift"], 90),
        ("UPDATE loans SET amount = CASE WHEN id % 2 = 0 THEN id END", ["null_rate"], 0.5),
        ("UPDATE loans SET amount = id - 1", ["range_broken"], -1),
        ("DELETE FROM loans WHERE id < 30 OR id >= 70", ["row_count"], 40),
    ):
        bank.run(change)
        findings = shop.check(bank.model)["findings"]
        assert [finding["kind"] for finding in findings] == kinds, change
        for finding in findings:
            assert bank.run(finding["evidence"][0]["reproduce"]) == [(observed,)]
        assert replay_check(GateCheck.objects.latest("pk").pk).differences == ()


@pytest.mark.parametrize("fault", ["table dropped", "probing turned off", "warehouse unlisted"])
def test_a_table_that_can_no_longer_be_probed_is_not_clear(shop, bank, fault):
    bank.list_warehouse()
    shop.accept(bank.model)
    assert shop.check(bank.model)["verdict"] == "clear"
    if fault == "table dropped":
        bank.run("DROP TABLE loans")
    elif fault == "probing turned off":
        bank.list_warehouse("assets: [{match: main.loans, probe: false}]")
    else:
        bank.policy.unlink()
    result = shop.check(bank.model)
    assert (result["verdict"], [one["kind"] for one in result["findings"]]) == ("warn", ["unprofiled"])
    assert any("could not be probed" in gap["reason"] for gap in result["coverage"]["gaps"]) == ("dropped" in fault)


def test_a_table_that_datahub_profiles_is_not_scanned(shop, bank):
    bank.list_warehouse()
    shop.change(lambda estate: estate.profile(bank.table, now() - 1000, 100, {"amount": {"nullProportion": 0.0}}))
    shop.accept(bank.model)
    assert shop.check(bank.model)["verdict"] == "clear"
    assert not ProbeRecord.objects.exists()


def test_a_check_that_older_rules_cleared_says_why_its_replay_differs(shop, bank):
    shop.accept(bank.model)
    check = GateCheck.objects.get()
    older = {name: value for name, value in check.result.items() if name != "rules"}
    GateCheck.objects.update(result=older | {"verdict": "clear", "findings": []})
    differences = replay_check(check.pk).differences
    assert differences[0] == 'verdict: stored "clear", now "warn"'
    assert differences[-1].startswith("It was made under version 1 of the gate's rules")

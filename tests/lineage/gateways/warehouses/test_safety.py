"""A probe writes nothing, shows no row or secret, and ends in a reason when it cannot read."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from sqlalchemy import make_url

from lineage.core.asset_rules import NO_RULE, Check
from lineage.core.limits import Limits
from lineage.core.snapshot import Asset
from lineage.gateways.warehouses.address import address_of
from lineage.gateways.warehouses.failures import Refused
from lineage.gateways.warehouses.files import DuckDbSession, SqliteSession
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.prober import Prober
from tests.lineage.gateways.warehouses.stores import NOW, probe_of, text_of, urn_of

EMAIL = "someone@example.com"
# Each fails on a row, with a message that quotes it.
QUOTING = {
    "duckdb": "CAST(email AS INTEGER)",
    "postgres": "CAST(CAST(email AS REGCLASS) AS INTEGER)",
    "sqlite": "json_extract('{}', email)",
}
OUR_SESSIONS = "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'headwater' AND state = 'active'"


def test_a_sensitive_column_gives_only_its_null_share_and_dates_no_rows(store):
    store.fill("salary INTEGER, hired_at DATE, storey INTEGER", [(987654, "2026-03-01", 7)])
    probe = store.verified(sensitive=("SALARY", "hired_at"), time_hint="hired_at")
    assert (probe.time_column, probe.columns[0].null_share, probe.columns[2].max) == (None, 0, 7)
    assert "987654" not in text_of(probe)
    whole = store.verified(all_sensitive=True)
    assert (whole.time_column, {column.max for column in whole.columns}) == (None, {None})
    assert store.verified(all_sensitive=True, rule={"time_column": "hired_at"}).time_column == "hired_at"


def test_an_error_that_quotes_a_row_does_not_get_through(store):
    store.fill("email TEXT", [(EMAIL,)])
    bad = QUOTING[store.platform]
    store.run(f"CREATE VIEW broken AS SELECT {bad} AS n FROM orders")
    checks = (Check(sql=f"{bad} > 0"), Check(sql="absent > 0"), Check(column="email", accepted_values=("x",)))
    checked = store.verified(rule={"checks": checks})
    assert [check.failures for check in checked.checks] == [None, None, 1]
    failed = [store.probe("broken"), store.probe(rule={"partition_filter": f"{bad} > 0"})]
    assert all("while reading the rows" in probe.failure for probe in failed)
    assert not any("someone" in text_of(probe) for probe in (checked, *failed))


def test_text_in_a_sqlite_number_column_stays_in_the_warehouse(lite):
    lite.fill("amount INTEGER", [(1,), (EMAIL,)])
    [amount] = lite.verified().columns
    assert (amount.null_share, amount.mean, amount.max) == (0, None, None)


@pytest.mark.parametrize("kind", ["duck", "postgres"])
def test_a_predicate_with_a_side_effect_cannot_write(request, kind):
    store = request.getfixturevalue(kind)
    store.fill("id INTEGER", [(1,)])
    store.run("CREATE SEQUENCE tickets")
    draw = f"nextval('{store.prefix}.tickets')"
    assert store.probe(rule={"checks": (Check(sql=f"{draw} > 0"),)}).checks[0].error
    with store.connect() as connection:
        assert connection.execute(f"SELECT {draw}").fetchone()[0] == 1


@pytest.mark.parametrize(("kind", "opener"), [("duck", DuckDbSession), ("lite", SqliteSession)])
def test_a_file_is_opened_read_only(request, kind, opener):
    store = request.getfixturevalue(kind)
    store.fill("id INTEGER", [(1,)])
    session = opener(address_of(store.policy, None), 60)
    with session.opened(), pytest.raises(Refused, match=r"read-?only"):
        session.describe("DELETE FROM orders")
    assert store.probe().rows == 1


def test_duckdb_reads_no_other_file(duck, tmp_path):
    (tmp_path / "other.csv").write_text("id\n1\n")
    duck.fill("id INTEGER", [(1,)])
    check = Check(sql=f"id IN (SELECT id FROM read_csv('{tmp_path}/other.csv'))")
    assert "disabled" in duck.probe(rule={"checks": (check,)}).checks[0].error


def test_a_slow_probe_is_cancelled(store):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM r) SELECT n FROM r WHERE n > 1"
    store.run(f"CREATE VIEW orders AS {endless}")
    assert "within 0.5 s, so the probe was cancelled" in store.probe(seconds=0.5).failure
    if store.platform == "postgres":
        with store.connect() as connection:
            assert connection.execute(OUR_SESSIONS).fetchone()[0] == 0


@pytest.mark.parametrize(
    ("kind", "lock"), [("lite", "BEGIN EXCLUSIVE"), ("postgres", "BEGIN; LOCK orders"), ("duck", "")]
)
def test_a_locked_table_is_a_failure_that_says_so(request, kind, lock):
    store = request.getfixturevalue(kind)
    store.fill("id INTEGER", [(1,)])
    with store.connect() as connection:
        connection.execute(lock)
        assert "locked" in store.probe(seconds=2).failure
    assert store.probe().rows == 1


def test_a_duckdb_file_that_another_process_writes_is_locked(duck):
    duck.fill("id INTEGER", [(1,)])
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    arguments = [sys.executable, "-c", code, make_url(duck.url).database]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert "locked" in duck.probe().failure


def test_threads_share_a_prober_and_leave_the_warehouse_free(store):
    store.fill("id INTEGER, day DATE", [(1, "2026-03-01")])
    urn = urn_of(store.platform, f"{store.prefix}.orders")
    with Prober(Limits()) as prober, ThreadPoolExecutor(6) as threads:
        probes = set(
            threads.map(lambda _: prober.probe(store.policy, urn, Asset(urn), NO_RULE, at=NOW, now=NOW), range(24))
        )
    assert [(probe.failure, probe.rows) for probe in probes] == [("", 1)]
    store.run("DROP TABLE orders")
    assert "has no table" in store.probe().failure


@pytest.mark.parametrize("platform", ["duckdb", "sqlite"])
def test_a_missing_or_damaged_file_is_a_failure_and_none_is_made(tmp_path, platform):
    warehouse = WarehousePolicy(platform=platform, url=f"{platform}:///{tmp_path}/absent.db")
    assert "does not exist" in probe_of(warehouse, "orders").failure
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "absent.db").write_text("not a database" * 500)
    assert "database" in probe_of(warehouse, "orders").failure
    assert Prober(Limits()).examine(warehouse).status == "down"


def test_a_relative_path_is_tried_in_the_working_directory_and_then_beside_the_policy(lite, tmp_path, monkeypatch):
    lite.fill("id INTEGER", [(1,)])
    warehouse = replace(lite.policy, url="sqlite:///shop.db")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    assert probe_of(warehouse, "orders", base=tmp_path).rows == 1
    (elsewhere / "shop.db").touch()
    assert "has no table" in probe_of(warehouse, "orders", base=tmp_path).failure


def test_a_password_comes_from_the_environment_as_it_is_and_is_never_shown(postgres, monkeypatch):
    password = "p@ss/w%41rd#?"
    role = postgres.prefix.partition(".")[2]
    postgres.fill("id INTEGER, hidden TEXT", [(1, "x")])
    postgres.run(
        f"CREATE ROLE {role} LOGIN PASSWORD '{password}'",
        f"GRANT USAGE ON SCHEMA {role} TO {role}",
        f"GRANT SELECT (id) ON orders TO {role}",
    )
    url = f"postgresql://{role}:${{SHOP_PASSWORD}}@{postgres.url.partition('@')[2]}"
    warehouse = replace(postgres.policy, url=url)
    name = f"{postgres.prefix}.orders"
    assert "SHOP_PASSWORD, which is not set" in probe_of(warehouse, name).failure
    monkeypatch.setenv("SHOP_PASSWORD", password)
    assert [column.name for column in probe_of(warehouse, name).columns] == ["id"]
    # The server names the role, so this password would show if it were not taken out.
    monkeypatch.setenv("SHOP_PASSWORD", role)
    failure = probe_of(warehouse, name).failure
    assert "password authentication failed" in failure
    assert role not in failure


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("hunter22", "must look like"),
        ("postgresql://me:hunter22@127.0.0.1:port/shop", "must look like"),
        ("postgresql://me:a@hunter22@127.0.0.1/shop", "%40"),
        ("mysql://me:hunter22@127.0.0.1/shop", "Headwater probes bigquery, duckdb"),
        ("sqlite://", "does not exist"),
    ],
)
def test_a_bad_url_is_a_failure_that_does_not_quote_it(url, reason):
    failure = probe_of(WarehousePolicy(platform="any", url=url), "orders").failure
    assert reason in failure
    assert "hunter22" not in failure


def test_a_warehouse_that_answers_passes_its_checkup(store):
    store.fill("id INTEGER", [])
    with Prober(Limits()) as prober:
        assert prober.examine(store.policy).status == "ok"
        assert prober.examine(replace(store.policy, daily_probes=0)).status == "note"

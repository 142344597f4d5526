import subprocess
import sys

import pytest

from incidents.policy import load_policy
from incidents.policy.snapshots import snapshot_store
from incidents.recovery.effects import restore as adapter
from incidents.recovery.effects import swaps
from incidents.recovery.plans.damage import Damage
from lineage.gateways.backups import duck as duck_files
from lineage.gateways.backups.reading import address_for
from lineage.gateways.warehouses.policy import WarehousePolicy
from tests.approvals.doubles import Crash, raises
from tests.incidents.recovery.conftest import ONSET, card, table

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

GOOD = [(1, 142), (2, 20), (2, 20), (3, None)]
BAD = [(1, 14280), (2, 20), (3, None), (4, 40)]
REBUILD = {"name": "rebuild", "assets": ["*"], "command": {"arguments": ["touch", "rebuilt"]}}


def allow(site, warehouse, *more, replace="table"):
    site.allow({"name": "restore", "assets": ["*"], "restore": {"url": warehouse.write_url, "replace": replace}}, *more)


def rows(warehouse, name="orders"):
    return warehouse.sql(f"SELECT * FROM {name} ORDER BY id")


def spoil(site, warehouse, name="orders"):
    """Gives the asset, and its snapshot from before."""
    quoted = '"' + name.replace('"', '""') + '"'
    allow(site, warehouse, REBUILD)
    warehouse.sql(f"CREATE TABLE {quoted} (id int NOT NULL, amount int)")
    warehouse.sql(f"INSERT INTO {quoted} VALUES (1, 142), (2, 20), (2, 20), (3, NULL)")
    asset = table(f"{warehouse.prefix}.{name}", warehouse.platform)
    backup = site.snapshot(asset.urn)
    warehouse.sql(f"DELETE FROM {quoted}; INSERT INTO {quoted} VALUES (1, 14280), (2, 20), (3, NULL), (4, 40)")
    return asset, backup


def test_a_restore_brings_back_the_snapshot_and_keeps_what_it_replaced(site, warehouse, worker):
    orders, good = spoil(site, warehouse)
    warehouse.sql("CREATE VIEW total AS SELECT sum(amount) FROM orders")
    site.snapshot("orders", at=ONSET)
    site.snapshot("orders", at=ONSET - 2000)

    effect = worker.recover(orders)

    shown = [effect.content[key] for key in ("snapshot", "rows_discarded", "rows_brought_back", "rows_kept")]
    assert (effect.plan.state, shown) == ("applied", [good.id, 2, 2, 2])
    assert (rows(warehouse), warehouse.sql("SELECT * FROM total")) == (GOOD, [(182,)])
    assert [(one["asset"], one["full"]) for one in effect.run.rebuilds] == [(orders.urn, False)]
    assert f"plans/{effect.plan_id}/" in effect.run.rebuilds[0]["evidence"]["reproduce"]
    assert "14280" not in f"{effect.content} {effect.run.log}"
    assert "2 rows" in card(effect)
    assert effect.result["replaced"] in card(effect)
    store = snapshot_store(load_policy())
    replaced = store.get(good.warehouse, good.table, effect.result["replaced"])
    assert store.newest(good.warehouse, good.table, before=replaced.taken_at + 1).taken_at == ONSET
    address = address_for(WarehousePolicy(warehouse.platform, warehouse.write_url), site.folder)
    with swaps.open_writable(address, "", good.table, 60, "test") as opened, opened.replacing(store.verified(replaced)):
        pass
    assert rows(warehouse) == BAD


def test_a_table_that_equals_its_snapshot_is_left_alone_and_the_rest_goes_on(site, duck):
    orders, _ = spoil(site, duck)
    site.snapshot("orders", at=ONSET - 1)
    found = site.recovery(orders)
    assert [change.type for change in found.changes] == ["run_command"]
    assert "already has the rows" in found.notes[0]


def test_quotes_and_shell_characters_in_a_name_stay_a_name(site, warehouse, worker):
    name = """a"; drop table t; -- $(touch x) `b` 100%s {c} /../'"""
    warehouse.sql("CREATE TABLE t AS SELECT 1 AS id")
    asset, _ = spoil(site, warehouse, name)
    assert worker.recover(asset).plan.state == "applied"
    assert rows(warehouse, '"' + name.replace('"', '""') + '"') == GOOD
    assert rows(warehouse, "t") == [(1,)]
    assert not list(site.folder.rglob("x"))


DUCK_TYPES = """
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE orders (id int PRIMARY KEY, big HUGEINT, price DECIMAL(38, 9), ratio DOUBLE, seen TIMESTAMP_NS,
        zoned TIMESTAMPTZ, gap INTERVAL, raw BLOB, mood mood, nest STRUCT(a VARCHAR[], b MAP(INT, UUID)),
        either UNION(n INT, s VARCHAR), doc JSON, loose VARIANT, note VARCHAR, twice INT AS (id * 2));
    INSERT INTO orders VALUES (1, 170141183460469231731687303715884105727, 0.123456789, 'nan',
        '2026-01-01 00:00:00.123456789', '2026-01-01 00:00+05:30', '1 month 3 microseconds', '\\x00\\xFF', 'high',
        {a: ['x, y', NULL, 'NULL'], b: MAP {1: uuid()}}, union_value(s := '1'), '{"a":  1}', 42::VARIANT, E'a\\n\\t')"""
POSTGRES_TYPES = """
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, price numeric, ratio float8,
        zoned timestamptz, gap interval, raw bytea, mood mood, tags text[], doc json, note text,
        twice int GENERATED ALWAYS AS (id * 2) STORED);
    INSERT INTO orders VALUES (DEFAULT, 1.500, 0.1::float8 + 0.2::float8, '2026-01-01 00:00+05:30', '1 month 3 us',
        '\\x00ff', 'high', '{"x, y",NULL}', '{"a":  1}', E'a\\n\\t\\r\\\\.\\\\N é')"""


@pytest.mark.parametrize("replace", ["table", "bad_rows"])
def test_every_type_comes_back_exactly(site, warehouse, worker, replace):
    allow(site, warehouse, replace=replace)
    warehouse.sql(DUCK_TYPES if warehouse.platform == "duckdb" else POSTGRES_TYPES)
    before = warehouse.sql("SELECT CAST(orders AS text) FROM orders")
    site.snapshot("orders")
    warehouse.sql("UPDATE orders SET note = NULL")
    found = site.recovery(table("orders", warehouse.platform), damage=Damage(columns=("note",)))
    effect = worker.run(worker.approved(changes=found.changes))
    assert (effect.state, effect.error) == ("applied", "")
    assert warehouse.sql("SELECT CAST(orders AS text) FROM orders") == before


def test_postgres_keeps_grants_partitions_and_the_rows_that_refer_to_it(site, postgres, worker):
    allow(site, postgres)
    postgres.sql("""
        CREATE TABLE orders (id int PRIMARY KEY, amount int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (2); CREATE TABLE high PARTITION OF orders DEFAULT;
        INSERT INTO orders VALUES (1, 142), (2, 20);
        CREATE TABLE items (id int REFERENCES orders); INSERT INTO items VALUES (1), (2)""")
    site.snapshot("orders")
    postgres.sql("UPDATE orders SET amount = 14280 WHERE id = 1")
    assert worker.recover(table("orders", "postgres")).error == ""
    assert (rows(postgres), rows(postgres, "items")) == ([(1, 142), (2, 20)], [(1,), (2,)])
    assert postgres.sql("SELECT has_table_privilege('snapshot_reader', 'orders', 'SELECT')") == [(True,)]

    postgres.sql("CREATE TABLE notes (id int REFERENCES orders ON DELETE CASCADE)")
    assert "would change public.notes too" in site.recovery(table("orders", "postgres")).notes[0]


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda site, duck, good: site.file_of(good).write_bytes(b"x"), "do not match their checksum"),
        (lambda site, duck, good: site.file_of(good).with_suffix(".json").write_text("{"), "is damaged"),
        (lambda site, duck, good: site.file_of(good).with_suffix(".json").unlink(), "no snapshot from before"),
        (lambda site, duck, good: duck.sql("ALTER TABLE orders ADD tax int"), "have changed since snapshot"),
        (lambda site, duck, good: duck.path.unlink(), "does not exist"),
    ],
)
def test_what_cannot_be_restored_is_not_planned_nor_is_a_rebuild_from_it(site, duck, harm, said):
    orders, good = spoil(site, duck)
    harm(site, duck, good)
    found = site.recovery(orders)
    assert (found.changes, found.covers) == ((), frozenset())
    assert said in found.notes[0]
    assert "could rebuild from the bad data" in found.notes[1]


def refused(worker, plan, site):
    effect = worker.run(plan)
    assert (plan.state, effect.state, effect.run.outcome, effect.run.rebuilds) == ("failed", "failed", "failed", [])
    assert not (site.folder / "rebuilt").exists()
    return effect.error


def test_a_snapshot_damaged_after_approval_changes_nothing(site, warehouse, worker):
    orders, good = spoil(site, warehouse)
    plan = worker.approved(orders)
    site.file_of(good).write_bytes(site.file_of(good).read_bytes()[:-1])
    assert "do not match their checksum" in refused(worker, plan, site)
    assert rows(warehouse) == BAD


@pytest.mark.parametrize("change", ["INSERT INTO orders VALUES (5, 50)", "UPDATE orders SET id = 5 WHERE id = 4"])
def test_rows_that_nobody_approved_discarding_stop_the_restore(site, duck, worker, change):
    plan = worker.approved(spoil(site, duck)[0])
    duck.sql(change)
    before = rows(duck)
    assert "has changed since this plan was made" in refused(worker, plan, site)
    assert rows(duck) == before


def test_a_restore_that_fails_half_way_leaves_the_table_and_quotes_no_row(site, warehouse, worker):
    plan = worker.approved(spoil(site, warehouse)[0])
    warehouse.sql("CREATE UNIQUE INDEX one_each ON orders (id)")
    error = refused(worker, plan, site)
    assert "Constraint" in error or "Unique" in error
    assert "not kept" in error
    assert rows(warehouse) == BAD


def test_a_trigger_that_alters_the_rows_rolls_the_restore_back(site, postgres, worker):
    plan = worker.approved(spoil(site, postgres)[0])
    postgres.sql("""
        CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN NEW.amount = (SELECT count(*) FROM orders); RETURN NEW; END';
        CREATE TRIGGER bump BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION bump()""")
    assert "would not have matched" in refused(worker, plan, site)
    assert rows(postgres) == BAD


@pytest.mark.parametrize("committed", [False, True])
def test_an_interrupted_restore_is_settled_by_the_tables_checksum(site, warehouse, worker, monkeypatch, committed):
    plan = worker.approved(spoil(site, warehouse)[0])
    with monkeypatch.context() as patch, pytest.raises(Crash):
        if committed:
            patch.setattr(adapter, "_record", raises(Crash()))
        else:
            patch.setattr(adapter, "summarise_hashes", raises(Crash()))
        worker.run(plan)
    effect = worker.take_over(plan)
    expected = ("applied", "applied", GOOD, 1) if committed else ("failed", "uncertain", BAD, 0)
    assert (plan.state, effect.state, rows(warehouse), len(effect.run.rebuilds)) == expected


def test_a_restore_waits_for_a_reader_in_another_process_but_not_for_ever(site, duck, worker, monkeypatch):
    orders, _ = spoil(site, duck)
    hold = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, duck.path], stdin=-1, stdout=-1) as reader:
        reader.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(duck_files, "LOCK_SECONDS", 0.1)
            assert "kept shop.duckdb locked" in refused(worker, worker.approved(orders), site)
        plan = worker.approved(orders)
        clock = type("Clock", (), {"monotonic": lambda: 0, "sleep": lambda _: (reader.stdin.close(), reader.wait())})
        monkeypatch.setattr(duck_files, "time", clock)
        assert worker.run(plan).state == "applied"
    assert rows(duck) == GOOD

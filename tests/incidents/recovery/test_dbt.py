import subprocess
import sys

import pytest

from incidents.recovery.effects import dbt
from tests.incidents.recovery.conftest import card, table

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

ADDING = "select * from {{ ref('orders') }} {% if is_incremental() %} where false {% endif %}"
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "profiles.yml": """
        shop:
          target: dev
          outputs:
            prod: {type: duckdb, path: "{{ env_var('SHOP_FILE') }}"}
            dev: {type: duckdb, path: "{{ env_var('SHOP_FILE') }}", schema: dev}""",
    "models/orders.sql": "{{ config(materialized='table') }} select * from main.raw",
    "models/orders/unheld.sql": "select 1 as id",
    "models/daily.sql": "{{ config(materialized='incremental') }} " + ADDING,
    "models/ledger.sql": "{{ config(materialized='incremental', full_refresh=false) }} " + ADDING,
    "models/checked.sql": "select * from {{ ref('orders') }}",
    "models/after.sql": "select * from {{ ref('checked') }}",
    "models/tests.yml": "models: [{name: checked, columns: [{name: note, data_tests: [not_null]}]}]",
}


def model(name):
    return table(f"shop.main.{name}", dbt_id=f"model.shop.{name}")


@pytest.fixture
def allow(site, duck, monkeypatch):
    for name, text in PROJECT.items():
        (site.folder / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "dbt" / name).write_text(text)
    monkeypatch.setenv("SHOP_FILE", str(duck.path))
    duck.sql("CREATE TABLE raw AS SELECT 142 AS amount, NULL::text AS note")
    for name in ("orders", "daily", "ledger"):
        duck.sql(f"CREATE TABLE {name} AS SELECT 14280 AS amount, NULL::text AS note")
    settings = {"project_dir": "dbt", "target": "prod", "env": ["SHOP_FILE"]}
    return lambda **more: site.allow({"name": "build", "assets": ["*"], "dbt": {**settings, **more}})


def fullness(effect):
    return {one["asset"].split(",")[1].split(".")[-1]: one["full"] for one in effect.run.rebuilds}


def amounts(duck):
    return [duck.sql(f"SELECT amount FROM {name}")[0][0] for name in ("orders", "daily", "ledger")]


def test_a_full_refresh_rebuilds_the_held_models_once_a_reader_lets_go(site, duck, worker, allow, monkeypatch):
    allow(full_refresh=True)
    hold = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, duck.path], stdin=-1, stdout=-1) as reader:
        reader.stdout.readline()
        monkeypatch.setattr(dbt, "time", type("Clock", (), {"sleep": lambda _: (reader.stdin.close(), reader.wait())}))
        effect = worker.recover(table("shop.main.raw"), model("orders"), model("daily"), model("ledger"))

    assert (effect.state, effect.error) == ("applied", ""), effect.run.log
    assert fullness(effect) == {"orders": True, "daily": True, "ledger": False}
    assert amounts(duck) == [142, 142, 14280]
    daily, _, orders = effect.run.rebuilds
    assert orders["started"] < orders["ended"] <= daily["started"]
    assert "unheld" not in effect.run.log
    assert "Trying again" in effect.run.log
    assert not {"target", "logs"} & {path.name for path in (site.folder / "dbt").iterdir()}
    assert "Completed successfully" in card(effect)


def test_a_failing_build_records_only_what_succeeded_and_an_increment_is_not_full(duck, worker, allow):
    allow()
    effect = worker.recover(*map(model, ("orders", "daily", "checked", "after")))
    assert effect.plan.state == "failed"
    assert "failing on test.shop.not_null_checked_note" in effect.error
    assert fullness(effect) == {"orders": True, "daily": False}
    assert amounts(duck) == [142, 14280, 14280]


def test_a_build_into_another_schema_proves_nothing(duck, worker, allow):
    allow(target=None, select=["file:orders.sql"])
    effect = worker.recover(model("orders"))
    assert "It built shop.dev.orders, which is not shop.main.orders" in effect.error
    assert (effect.run.rebuilds, amounts(duck)[0]) == ([], 14280)


BACKFILLED = {
    "models/events.sql": "{{ config(materialized='table', event_time='day') }} select * from main.raw_events",
    "models/batched.sql": """
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='day',
                  begin='2026-03-01') }} select * from {{ ref('events') }}""",
    "models/window.sql": "{{ config(materialized='table') }} select * from {{ ref('events') }} where {{ in_period() }}",
    "macros/period.sql": """
        {% macro in_period() %}
        day >= '{{ var("headwater_period_start") }}' and day < '{{ var("headwater_period_end") }}'
        {% endmacro %}""",
}


def test_a_backfill_rebuilds_only_the_contaminated_days(site, duck, worker, allow):
    for name, text in BACKFILLED.items():
        (site.folder / "dbt" / name).parent.mkdir(exist_ok=True)
        (site.folder / "dbt" / name).write_text(text)
    days = "FROM range(TIMESTAMP '2026-03-01', TIMESTAMP '2026-03-05', INTERVAL 1 DAY) AS days (day)"
    duck.sql(f"CREATE TABLE raw_events AS SELECT day, 1 AS amount {days}")
    duck.sql(f"CREATE TABLE batched AS SELECT day, 9 AS amount {days}")
    settings = {"project_dir": "dbt", "target": "prod", "env": ["SHOP_FILE"]}
    site.allow({"name": "build", "assets": ["*"], "backfill": True, "dbt": settings})

    effect = worker.recover(*map(model, ("events", "batched", "window")))

    assert (effect.state, effect.error) == ("applied", ""), effect.run.log
    assert duck.sql("SELECT amount FROM batched ORDER BY day") == [(9,), (1,), (1,), (9,)]
    assert duck.sql('SELECT day(day) FROM "window" ORDER BY 1') == [(2,), (3,)]
    assert fullness(effect) == {"events": True, "batched": False, "window": False}

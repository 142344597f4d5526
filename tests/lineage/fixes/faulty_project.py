"""A dbt project with one small pipeline for each fault: raw.NAME, then stg_NAME, then daily_NAME."""

import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb

from evaluation.estate.records import Estate
from lineage.core.privacy import NO_TELEMETRY
from lineage.core.times import DAY, HOUR
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.fixes.drafting import draft_fix
from lineage.gateways.repositories.policy import RepositoryPolicy
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.desk import now
from tests.fixtures.repos import commit

SOUND_ROWS = """
select
    n as id,
    n % 200 as customer_id,
    (current_date - 60 + (n // 400)::int) + to_minutes(n % 400 * 3) as ordered_at,
    ['paid', 'shipped', 'cancelled'][1 + (hash(n) % 3)::int] as status,
    ['us', 'de', 'fr', 'gb'][1 + (hash(n, 1) % 4)::int] as country,
    (1000 + hash(n, 2) % 2000)::int as cents
from range(60 * 400) as r (n)
"""
RECENT = "ordered_at >= current_date - 2"
# What is done to each source. The others' faults are in their SQL.
FAULTS = {
    "doubled": f"insert into raw.doubled from raw.doubled where {RECENT}",
    "nulls": f"update raw.nulls set cents = null where {RECENT} and id % 5 < 2",
    "units": f"update raw.units set cents = cents * 100 where {RECENT}",
    "country": f"delete from raw.country where {RECENT} and country = 'de'",
    "stopped": "delete from raw.stopped where ordered_at >= current_date - 3",
    "hole": "delete from raw.hole where ordered_at::date in (current_date - 5, current_date - 4)",
    "orphans": f"update raw.orphans set customer_id = customer_id + 1000 where {RECENT} and id % 5 < 2",
    "status": f"update raw.status set status = 'in_transit' where {RECENT} and status = 'shipped'",
    "narrowed": "",
    "joined": "",
    "macro": "",
    "renamed": "",
}
MACROS = """{% macro dollars(column) %}{{ column }} / 100.0{% endmacro %}

{% macro is_sold(column) %}{{ column }} in ('paid', 'shipped'){% endmacro %}
"""
FEE = "{% macro with_fee(amount) %}{{ amount }} * 1.02{% endmacro %}\n"
# Only dbt can compile `dbt.type_int`, as with a package's macro.
STAGING = """select
    orders.id,
    cast(orders.customer_id as {{ dbt.type_int() }}) as customer_id,
    orders.ordered_at,
    orders.country,
    {{ dollars('orders.cents') }} as amount
from {{ source('raw', 'NAME') }} as orders
where {{ is_sold('orders.status') }}
"""
DAILY = "select ordered_at::date as order_date, sum(amount) as revenue\nfrom {{ ref('stg_NAME') }}\ngroup by 1\n"
JOIN = "join {{ source('raw', '%s') }} as other on other.%s = orders.customer_id\nwhere"
PROPERTIES = """version: 2

models:
  # Kept by the finance team.
  - name: stg_joined
    description: One row for each order.
    columns:
      - name: id
        tests: [not_null]  # always
  - name: daily_joined
"""


def daytime():
    """In the small hours, yesterday's rows may still be loading, and so are not judged."""
    return max(now(), now() // DAY * DAY + 7 * HOUR)


class FaultyProject:
    def __init__(self, home):
        self.home = home
        self.clone = home / "clone"
        self.sql("create schema raw; create table raw.customers as select n as id from range(200) as r (n)")
        self.sql("create table raw.addresses as select n % 200 as customer_id from range(300) as r (n)")
        self.reload()
        self.sql(";".join(filter(None, FAULTS.values())))
        self._write_history()
        self.dbt("run")
        self.sql("alter table raw.renamed rename cents to total_cents")
        self.records = self._ingest()

    def copy(self, home):
        shutil.copytree(self.home, home, dirs_exist_ok=True)
        other = copy.copy(self)
        other.home = home
        other.clone = home / "clone"
        return other

    def sql(self, sql):
        with duckdb.connect(self.home / "db.duckdb") as database:
            database.execute("set TimeZone = 'UTC'")
            return database.execute(sql).fetchall()

    def reload(self, *but):
        self.sql(";".join(f"create or replace table raw.{name} as {SOUND_ROWS}" for name in FAULTS if name not in but))

    def dbt(self, *arguments):
        """The status of each node that ran."""
        output = {"type": "duckdb", "path": str(self.home / "db.duckdb")}
        (self.home / "profiles.yml").write_text(json.dumps({"db": {"target": "prod", "outputs": {"prod": output}}}))
        command = [Path(sys.executable).with_name("dbt"), *arguments, "--target-path", self.home / "target"]
        settings = {"DBT_LOG_PATH": str(self.home / "logs"), "DBT_PROFILES_DIR": str(self.home), "TZ": "UTC"}
        results = self.home / "target/run_results.json"
        results.unlink(missing_ok=True)
        done = subprocess.run(command, cwd=self.clone, env=os.environ | NO_TELEMETRY | settings, capture_output=True)
        assert results.exists(), done.stdout.decode()
        runs = json.loads(results.read_text())["results"]
        return {run["unique_id"].split(".")[2]: run["status"] for run in runs}

    def fix(self, catalog, name, *, root="daily", column="revenue", complaint=None, repository=True):
        settings = {
            "warehouses": [WarehousePolicy("duckdb", "duckdb:///db.duckdb")],
            "repositories": [RepositoryPolicy("db", "clone")] if repository else [],
            "base": self.home,
        }
        urn = f"urn:li:dataset:(urn:li:dataPlatform:duckdb,db.main.{root}_{name},PROD)"
        with Catalog(CatalogSettings(catalog.url)) as client:
            investigator = Investigator(client, DiagnosisPolicy(), **settings)
            snapshot, self.diagnosis = investigator.diagnose(urn, at=daytime(), column=column, complaint=complaint)
            assert self.diagnosis.causes, self.diagnosis.summary
            return draft_fix(investigator, snapshot, self.diagnosis).fix

    def _write_history(self):
        staging = {name: STAGING.replace("NAME", name) for name in FAULTS}
        staging["orphans"] = staging["orphans"].replace("where", JOIN % ("customers", "id"))
        staging["macro"] = staging["macro"].replace("dollars('orders.cents')", "with_fee(dollars('orders.cents'))")
        tables = "".join(f"      - name: {name}\n" for name in (*FAULTS, "customers", "addresses"))
        files = {
            "dbt_project.yml": "name: db\nprofile: db\nmodels:\n  +materialized: table\n",
            "macros/money.sql": MACROS,
            "macros/fee.sql": FEE,
            "models/sources.yml": f"version: 2\n\nsources:\n  - name: raw\n    tables:\n{tables}",
            "models/properties.yml": PROPERTIES,
            **{f"models/stg_{name}.sql": sql for name, sql in staging.items()},
            **{f"models/daily_{name}.sql": DAILY.replace("NAME", name) for name in FAULTS},
        }
        commit(self.clone, files, "Start", at=now() - 90 * DAY)
        narrowed = staging["narrowed"] + "    and orders.cents > 1800\n"
        edits = [
            ("Drop test orders", "models/stg_narrowed.sql", narrowed),
            (
                "Add addresses",
                "models/stg_joined.sql",
                staging["joined"].replace("where", JOIN % ("addresses", "customer_id")),
            ),
            ("Tidy the fee", "macros/fee.sql", FEE.replace("1.02", "1.2")),
            (
                "Add the status",
                "models/stg_narrowed.sql",
                narrowed.replace("orders.id,", "orders.id,\n    orders.status,"),
            ),
        ]
        for hours, (subject, path, text) in enumerate(edits):
            commit(self.clone, {path: text}, subject, at=now() - DAY + hours * HOUR)

    def _ingest(self):
        """As on the first day: DataHub has today's SQL, and no history."""
        manifest = json.loads((self.home / "target/manifest.json").read_text())
        estate = Estate(now())
        self.nodes = {}
        for key, source in manifest["sources"].items():
            name = f"db.raw.{source['name']}"
            table, self.nodes[key] = estate.dbt_source(name, platform="duckdb", properties={"dbt_unique_id": key})
            estate.own(table, "payments")
        models = (node for node in manifest["nodes"].values() if node["resource_type"] == "model")
        for model in sorted(models, key=lambda model: model["name"], reverse=True):
            parents = [self.nodes[parent] for parent in model["depends_on"]["nodes"]]
            about = {"platform": "duckdb", "properties": {"dbt_file_path": model["original_file_path"]}}
            _, node = estate.dbt_model(f"db.main.{model['name']}", parents, **about)
            self.nodes[model["unique_id"]] = node
            code = {"viewLogic": model["raw_code"], "formattedViewLogic": model["compiled_code"]}
            estate.add(node, "viewProperties", {"materialized": True, "viewLanguage": "SQL", **code})
        return estate.records

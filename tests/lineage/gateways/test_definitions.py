"""A table's SQL and its edits, from a real catalog and git repository."""

import pytest

from evaluation.estate.records import Estate
from lineage.core.times import DAY, HOUR, iso
from lineage.fixes.compiled import normalized_words
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.snapshots.upstream import read_upstream
from lineage.gateways.definitions.reading import read_definitions
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.repositories.policy import RepositoryPolicy
from tests.fixtures.desk import now
from tests.fixtures.repos import commit, git

NOW = now() // 1000 * 1000
SINCE = NOW - 35 * DAY
FILE = "dbt/models/sales.sql"
OLD = "select id, amount\nfrom {{ source('raw', 'orders') }}\n"
NEW = OLD + "where amount > 5\n"
DOLLARS = "{%% macro dollars(column) %%}{{ column }} / %d{%% endmacro %%}"


def compiled(template):
    return template.replace("{{ source('raw', 'orders') }}", '"db"."raw"."orders"')


def same(sql, expected):
    return normalized_words(sql, "duckdb") == normalized_words(expected, "duckdb")


class Records:
    def __init__(self, catalog, home):
        self.catalog = catalog
        self.home = home
        self.clone = home / "clone"
        self.estate = Estate(NOW - 40 * DAY)
        self.raw = self.estate.table("db.raw.orders", platform="duckdb")
        self.table, self.node = self.model("sales", self.raw)

    def model(self, name, *parents, **properties):
        properties = {"dbt_file_path": f"models/{name}.sql", **properties}
        return self.estate.dbt_model(f"db.main.{name}", parents, platform="duckdb", properties=properties)

    def ingested(self, days_ago, template, sql=None, node=None):
        view = {"materialized": True, "viewLanguage": "SQL", "viewLogic": template}
        if sql != "":
            view["formattedViewLogic"] = sql or compiled(template)
        self.estate.add(node or self.node, "viewProperties", view, at=NOW - days_ago * DAY - HOUR)

    def committed(self, days_ago, files, subject="Edit"):
        commit(self.clone, files, subject, at=NOW - days_ago * DAY - 5 * HOUR)
        return git(self.clone, "rev-parse", "HEAD")

    def all(self, root=None, at=NOW, since=SINCE):
        self.catalog.load_records(self.estate.records)
        self.estate.records.clear()
        with Catalog(CatalogSettings(self.catalog.url)) as catalog:
            snapshot = read_upstream(catalog, resolve(catalog, root or self.table).urn, at=NOW)
            built = {edge.downstream for edge in snapshot.edges}
            found = read_definitions(
                catalog,
                [asset for asset in snapshot.assets if asset.urn in built],
                since=since,
                at=at,
                memory=Memory(),
                repositories=[RepositoryPolicy("db", "clone/dbt")],
                base=self.home,
                ingestion_accounts=(),
            )
        return {definition.asset: definition for definition in found}

    def read(self, **options):
        return self.all(**options)[self.table]


@pytest.fixture
def records(catalog, tmp_path):
    return Records(catalog, tmp_path)


def test_datahubs_versions_give_the_edits_and_the_sql_of_any_time(records):
    assert "has its SQL" in records.read().problem
    records.ingested(9, OLD)
    assert (records.read().edits, records.read().known_since) == ((), None)
    records.ingested(5, "-- Sales\n" + OLD.replace("select", "SELECT  "))
    records.ingested(2, NEW)
    found = records.read()
    (edit,) = found.edits
    assert same(found.sql, compiled(NEW))
    assert same(edit.earlier_sql, compiled(OLD))
    assert (edit.after, edit.at, edit.author) == (NOW - 5 * DAY - HOUR, NOW - 2 * DAY - HOUR, "")
    assert found.known_since == NOW - 9 * DAY - HOUR
    before = records.read(at=NOW - 3 * DAY)
    assert same(before.sql, compiled(OLD))
    assert before.edits == ()


def test_another_compile_of_one_template_is_no_edit_unless_a_macro_changed(records):
    template = "select {{ dollars('a') }}, '{{ var('day') }}' from x {% if is_incremental() %}...{% endif %}"
    later = " where id > (select max(id) from db.main.sales)"
    compiles = [(100, "db", later), (100, "db", ""), (100, "dev", later), (10, "db", ""), (10, "db", later)]
    for days_ago, (cents, schema, condition) in zip(range(6, 0, -1), compiles, strict=False):
        day = iso(NOW - days_ago * DAY)[:10]
        records.ingested(days_ago, template, f"select a / {cents}, '{day}' from {schema}.x{condition}")
    assert [edit.at for edit in records.read().edits] == [NOW - 3 * DAY - HOUR]


def test_a_template_alone_is_rendered_over_the_lineage(records):
    _, middle = records.model("middle", records.raw, materialization="ephemeral")
    records.table, records.node = records.model("top", middle)
    records.ingested(1, OLD, "", node=middle)
    records.ingested(1, "with a as (select * from {{ ref('middle') }}) select * from a", "")
    expected = f"with __dbt__cte__middle as ({compiled(OLD)}), a as (select * from __dbt__cte__middle) select * from a"
    assert same(records.read().sql, expected)
    records.ingested(0, "select {{ dbt_utils.star(ref('middle')) }} from x", "")
    assert (records.read().sql, "dbt_utils_star" in records.read().problem) == ("", True)


@pytest.mark.parametrize(
    ("text", "said"), [("{{" * 90_000, "never closed"), ("1" * 200_001, "longer than")], ids=str.__len__
)
def test_sql_that_would_take_too_long_to_read_is_a_named_problem(records, text, said):
    records.ingested(1, text)
    assert said in records.read().problem


def test_a_python_model_is_named_as_one(records):
    records.table, _ = records.model("forecast", records.raw, dbt_file_path="models/forecast.py")
    assert records.read().problem == "it is a Python model"


def test_git_gives_the_edits_on_the_first_day_also_of_a_macro_and_of_a_moved_file(records):
    model = OLD.replace("amount", "{{ dollars('cents') }} as amount")
    records.committed(60, {FILE: model, "dbt/macros/money.sql": DOLLARS % 100, "dbt/macros/other.sql": ""})
    macro = records.committed(4, {"dbt/macros/money.sql": DOLLARS % 10}, "Tidy the macro")
    records.committed(3, {"dbt/macros/other.sql": "{% macro other() %}1{% endmacro %}", FILE: "-- Sales\n" + model})
    (records.clone / FILE).unlink()
    narrowed = records.committed(2, {"dbt/models/marts/sales.sql": model + "where id > 5"})
    sql = "select id, cents / %d as amount from db.raw.orders"
    records.ingested(0, model + "where id > 5", sql % 10 + " where id > 5")
    found = records.read()
    assert [edit.commit for edit in found.edits] == [narrowed, macro]
    assert same(found.edits[0].earlier_sql, sql % 10)
    assert same(found.edits[1].earlier_sql, sql % 100)
    assert (found.edits[1].subject, found.edits[1].author) == ("Tidy the macro", "Tests <tests@example.com>")
    assert found.known_since == SINCE


def test_an_edit_in_both_git_and_datahub_is_listed_once_for_each_commit(records):
    records.committed(20, {FILE: OLD})
    records.ingested(9, OLD)
    first = records.committed(5, {FILE: NEW})
    records.ingested(5, NEW)
    second = records.committed(3, {FILE: NEW + "and id > 1"})
    third = records.committed(2, {FILE: NEW + "and id > 2"})
    records.ingested(1, NEW + "and id > 2")
    found = records.read()
    assert [edit.commit for edit in found.edits] == [third, second, first]
    for edit, template in zip(found.edits, (NEW + "and id > 1", NEW, OLD), strict=True):
        assert same(edit.earlier_sql, compiled(template))
    assert found.known_since == NOW - 20 * DAY - 5 * HOUR


def test_a_commit_since_the_last_ingestion_is_a_named_gap(records):
    records.committed(60, {FILE: OLD + "limit 5"})
    records.committed(3, {FILE: OLD})
    records.ingested(2, OLD)
    records.committed(1, {FILE: NEW})
    found = records.read()
    built, edit = found.edits
    assert same(built.earlier_sql, compiled(OLD + "limit 5"))
    assert same(found.sql, compiled(OLD))
    assert (edit.earlier_sql, "whether it has been built" in edit.problem) == (
        "",
        True,
    )


def test_a_change_inside_a_packages_macro_call_cannot_be_compiled(records):
    template = "select {{ dbt_utils.safe_divide('a', 'b') }} as c\nfrom {{ source('raw', 'orders') }}\n"
    records.committed(60, {FILE: template.replace("'b'", "'z'")})
    records.committed(3, {FILE: template})
    records.committed(2, {FILE: template + "where a > 1"})
    sql = "select a / nullif(b, 0) as c from db.raw.orders"
    records.ingested(1, template + "where a > 1", sql + " where a > 1")
    filtered, divided = records.read().edits
    assert same(filtered.earlier_sql, sql)
    assert (divided.earlier_sql, "cannot be compiled" in divided.problem) == ("", True)


def test_former_inputs_are_those_that_the_lineage_or_a_ref_vouches_for(records):
    refunds, _ = records.model("refunds", records.raw)
    joined = OLD + "join {{ ref('refunds') }} using (id) join db.hr.salaries using (id)"
    records.estate.table("db.hr.salaries", platform="duckdb")
    records.committed(60, {FILE: joined})
    records.committed(1, {FILE: OLD})
    records.ingested(0, OLD)
    assert records.read().edits[0].former_inputs == (refunds,)


def test_the_query_on_a_lineage_edge_is_the_sql_of_a_plain_table(records):
    records.table = records.estate.table("db.main.plain", platform="duckdb")
    legacy = records.estate.table("db.raw.legacy", platform="duckdb")
    stamps = {name: {"time": 0, "actor": "urn:li:corpuser:etl"} for name in ("created", "lastModified")}
    for days_ago, parent, name in ((5, legacy, "legacy"), (1, records.raw, "orders")):
        statement = {"value": f"create table plain as select id from raw.{name}", "language": "SQL"}
        query = f"urn:li:query:{name}"
        records.estate.add(query, "queryProperties", {"statement": statement, "source": "SYSTEM", **stamps})
        edges = {"upstreams": [{"dataset": parent, "type": "TRANSFORMED", "query": query}]}
        records.estate.add(records.table, "upstreamLineage", edges, at=NOW - days_ago * DAY)
    found = records.read()
    (edit,) = found.edits
    assert same(found.sql, "select id from raw.orders")
    assert same(edit.earlier_sql, "select id from raw.legacy")
    assert (edit.at, edit.former_inputs) == (NOW - DAY, (legacy,))


def test_what_is_rendered_equals_what_dbt_compiled_and_datahub_reformatted(records, test_data):
    records.catalog.load(test_data / "jaffle-shop/healthy.json")
    with_sql = records.all("jaffle_shop.main.orders")
    for urn in with_sql:
        node = urn.replace("duckdb", "dbt")
        with Catalog(CatalogSettings(records.catalog.url)) as catalog:
            view = catalog.aspect("dataset", node, "viewProperties")["value"]
        del view["formattedViewLogic"]
        records.estate.add(node, "viewProperties", view, at=NOW)
    rendered = records.all("jaffle_shop.main.orders", since=NOW + 1)
    assert len(rendered) == 3
    for urn, definition in rendered.items():
        assert definition.sql != with_sql[urn].sql
        assert same(definition.sql, with_sql[urn].sql)

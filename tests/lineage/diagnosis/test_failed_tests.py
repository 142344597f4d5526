"""Failed tests of keys, which say more than the table and the column that they are filed on."""

import pytest

from lineage.core.kinds import Kind
from lineage.core.observations import Rule
from lineage.core.times import DAY, HOUR
from tests.lineage.worlds import MONTH, World, blamed, day, urn

FAILING = {day(-1, 7): "success", day(0, 7): "failure"}
PASSING = {day(-1, 7): "success", day(0, 7): "success"}
REFERS = Rule("relationships", ("product_id",), child=urn("fact"), parent=urn("dim"), parent_column="id")
STEADY = [5_000 + number % 3 for number in MONTH]
LINEAGES = {"joined": ("dim > fact",), "not in the lineage": ()}


def star(more):
    world = World("raw_sales > staging > fact", "raw_products > dim", *more)
    world.maps("raw_sales", "staging", product_id="product").maps("staging", "fact", product_id="product_id")
    for table, column in (("fact", "product_id"), ("dim", "id")):
        world.checked(table, FAILING, tests=Kind.DISTRIBUTION, column=column, rule=REFERS)
    return world.daily("raw_sales", "staging", "fact", "dim")


@pytest.mark.parametrize("more", LINEAGES.values(), ids=LINEAGES)
class TestRelationships:
    def test_bad_keys_are_blamed_on_where_they_entered_and_not_on_the_sound_dimension(self, more):
        world = star(more).figures("raw_sales", "product", distinct=[*[200] * 28, 900]).counted("dim", STEADY)
        assert blamed(world.diagnose("fact")) == {"raw_sales": "distribution"}
        assert world.diagnose("dim").verdict == "healthy"

    @pytest.mark.parametrize("rule", [REFERS, None])
    def test_an_alert_on_the_dimension_leads_to_the_same_cause(self, more, rule):
        world = star(more).figures("raw_sales", "product", distinct=[*[200] * 28, 900])
        world.alert("dim", kind=Kind.ASSERTION_FAILED, at=day(0, 7), rule=rule)
        assert blamed(world.diagnose("dim")) == {"raw_sales": "distribution"}

    def test_with_nothing_else_known_the_table_that_refers_is_probably_the_cause(self, more):
        (cause,) = star(more).diagnose("fact").causes
        assert (cause.asset, cause.confidence) == (urn("fact"), "probable")

    def test_a_dimension_that_lost_rows_is_followed_to_its_source(self, more):
        world = star(more).counted("dim", [*STEADY[1:], 3_000]).counted("raw_products", [*STEADY[1:], 3_000])
        (cause,) = world.diagnose("fact").causes
        assert cause.path == (urn("raw_products"), urn("dim"), urn("fact"))

    def test_a_dimension_whose_source_stopped_is_followed_to_it(self, more):
        world = star(more).daily("raw_products", until=-1, hour=5)
        world.seen["dim"]["operations"].pop()
        assert blamed(world.diagnose("fact")) == {"raw_products": "freshness"}

    def test_missing_sales_orphan_nothing(self, more):
        assert blamed(star(more).counted("raw_sales", [*STEADY[1:], 3_000]).diagnose("fact")) == {
            "fact": "assertion_failed"
        }


def unique(world, name, *columns, outcomes=FAILING):
    on_one = {"tests": Kind.DISTRIBUTION, "column": columns[0]} if len(columns) == 1 else {}
    return world.checked(name, outcomes, rule=Rule("unique", columns), **on_one)


@pytest.mark.parametrize("staging_key", [("order_id", "line"), ("line_id",)])
@pytest.mark.parametrize("mart_key", [("sale_id",), ("order_id", "product")])
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("profiled", [False, True])
def test_failed_uniqueness_is_one_fault_whichever_columns_each_table_tests(staging_key, mart_key, traced, profiled):
    world = World("raw > staging > between > mart")
    if traced:
        world.maps("staging", "between", sale_id="sale_id").maps("between", "mart", sale_id="sale_id")
    for name in ("staging", "between", "mart") if profiled else ():
        world.counted(name, STEADY).figures(name, "sale_id", distinct=STEADY).nulls(name, "revenue")
    unique(unique(world, "staging", *staging_key), "mart", *mart_key)
    assert (
        blamed(world.diagnose("mart")) == blamed(world.diagnose("mart", "revenue")) == {"staging": "assertion_failed"}
    )


def test_alerts_of_failed_uniqueness_have_one_cause_before_datahub_has_the_results():
    world = World("staging > mart").maps("staging", "mart", sale_id="other")
    for name, key in (("staging", ("order_id", "line")), ("mart", ("sale_id",))):
        world.alert(name, kind=Kind.ASSERTION_FAILED, at=day(0, 7), rule=Rule("unique", key))
    assert blamed(world.diagnose("mart")) == {"staging": "assertion_failed"}


def test_a_model_that_passes_the_same_test_shields_the_duplicates_above_it():
    world = World("staging > deduplicated > mart")
    unique(unique(unique(world, "staging", "id"), "deduplicated", "id", outcomes=PASSING), "mart", "id")
    assert blamed(world.diagnose("mart")) == {"mart": "assertion_failed"}


def test_doubled_keys_in_a_joined_table_explain_doubled_rows():
    world = (
        World("sales > mart", "products > mart").maps("sales", "mart", id="id").maps("products", "mart", name="name")
    )
    assert blamed(unique(unique(world, "products", "sku"), "mart", "id").diagnose("mart")) == {
        "products": "assertion_failed"
    }


@pytest.mark.parametrize("outcome", ["FAILURE", "SUCCESS"])
def test_a_failing_test_brings_its_other_table_into_the_walk(site, outcome):
    estate = site.estate
    source = estate.table(f"{site.db}.raw.products")
    dim = estate.table(f"{site.db}.marts.dim", [source])
    fact = estate.table(f"{site.db}.marts.fact")
    arguments = {"column_name": "product_id", "field": "id", "model": "{{ ref('fact') }}", "to": "ref('dim')"}
    for table in (fact, dim):
        test = estate.assertion(table, "refers", {site.now - DAY - HOUR: "SUCCESS", site.now - HOUR: outcome})
        tested = {"dataset": table, "scope": "DATASET_ROWS", "operator": "_NATIVE_", "nativeParameters": arguments}
        estate.add(test, "assertionInfo", {"type": "DATASET", "datasetAssertion": tested})
    for table in (source, dim):
        for days in range(10):
            estate.profile(table, site.now - days * DAY - 2 * HOUR, 5_000 if days else 3_000)
    site.publish()
    failed = outcome == "FAILURE"
    for asked, own in ((fact, {fact}), (dim, {source, dim})):
        assert {asset.urn for asset in site.snapshot(asked).assets} == ({source, dim, fact} if failed else own)
    assert [cause.path for cause in site.diagnose(fact).causes] == ([(source, dim, fact)] if failed else [])

"""What a failed test demands, as DataHub and dbt's artifacts give it."""

import json

import pytest

from lineage.core.observations import Rule
from lineage.core.urns import name_of
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.signals.assertions import read_assertion_definitions
from lineage.gateways.datahub.snapshots.upstream import read_upstream
from lineage.gateways.dbt.data_tests import rule_of
from tests.fixtures.desk import now


@pytest.mark.parametrize(
    ("test", "arguments", "rule"),
    [
        ("source_unique_raw_orders_id", {"column_name": '"ID"'}, Rule("unique", ("id",))),
        ("unique_orders_a_b", {"column_name": "a || b"}, None),
        (
            "dbt_utils_unique_combination_of_columns_orders_a__b",
            {"combination_of_columns": "['a', 'b']"},
            Rule("unique", ("a", "b")),
        ),
        ("not_null_orders_id", {"column_name": "id", "where": "id > 0"}, None),
        ("dbt_utils_not_null_proportion_orders_id", {"column_name": "id", "at_least": "0.9"}, None),
        (
            "accepted_values_x",
            {"column_name": "a", "values": '[1, True, "it\'s"]'},
            Rule("accepted_values", ("a",), ("1", "true", "it's")),
        ),
        ("accepted_values_x", {"column_name": "a", "values": "{{ var('all') }}"}, None),
        ("dbt_utils_accepted_range_x", {"column_name": "a", "min_value": "0"}, Rule("range", ("a",), min=0)),
        ("dbt_utils_accepted_range_x", {"column_name": "a", "min_value": "0", "inclusive": "False"}, None),
        ("dbt_utils_accepted_range_x", {"column_name": "a", "min_value": "0", "max_value": "now()"}, None),
        (
            "dbt_expectations_expect_column_values_to_be_between_x",
            {"column_name": "a", "min_value": -1.5, "max_value": 9},
            Rule("range", ("a",), min=-1.5, max=9),
        ),
        ("dbt_utils_relationships_where_x", {"column_name": "a", "field": "b", "to_condition": "c > 1"}, None),
    ],
)
def test_a_rule_is_given_only_where_it_says_exactly_what_the_test_does(test, arguments, rule):
    assert rule_of(test, arguments, exact=False) == rule


@pytest.mark.parametrize("connector", ["1.6", "newer than the server"])
def test_both_copies_of_a_relationships_test_name_the_same_child_and_parent(catalog, test_data, connector):
    records = json.loads((test_data / "jaffle-shop/healthy.json").read_text())
    for record in records:
        if record.get("aspectName") == "assertionInfo" and connector == "1.6":
            info = record["aspect"]["json"]
            detail = info.pop("customAssertion")
            shared = {name: value for name, value in detail.items() if name not in ("type", "entity", "field")}
            info |= {"type": "DATASET", "datasetAssertion": {"dataset": detail["entity"], **shared}}
    catalog.load_records(records)
    with Catalog(CatalogSettings(catalog.url)) as client:
        # Neither table is upstream of the other, so each copy is read without its twin.
        roots = [resolve(client, f"jaffle_shop.main.{name}").urn for name in ("orders", "customers")]
        histories = [history for root in roots for history in read_upstream(client, root, at=now()).histories]
        tests = {test.urn: test for history in histories for test in history.assertions}
        assert {urn: test.rule for urn, test in read_assertion_definitions(client, tests).items()} == {
            urn: test.rule for urn, test in tests.items()
        }
    rules = {test.name: test.rule for test in tests.values()}
    assert rules["unique_orders_order_id"] == Rule("unique", ("order_id",))
    assert rules["not_null_orders_amount"] == Rule("not_null", ("amount",))
    listed = {rule.values[:2] for rule in rules.values() if rule and rule.values}
    assert listed == ({("placed", "shipped"), ("credit_card", "coupon")} if connector == "1.6" else set())
    links = [test.rule for test in tests.values() if test.name.startswith("relationships")]
    assert [(name_of(rule.child), name_of(rule.parent), rule.parent_column) for rule in links] == [
        ("jaffle_shop.main.orders", "jaffle_shop.main.customers", "customer_id")
    ] * 2

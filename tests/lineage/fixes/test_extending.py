"""Handling a new value in SQL, and adding to dbt's YAML without disturbing it."""

import pytest

from lineage.core.snapshot import Asset
from lineage.fixes import properties
from lineage.fixes.renames import restore_names
from lineage.fixes.result import NoDraft
from lineage.fixes.values import extend_values

NEW = {"sent": "shipped"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("where status in ('paid', 'shipped')", "where status in ('paid', 'shipped', 'sent')"),
        ("where o.status not in ('shipped'::text)", "where o.status not in ('shipped'::text, 'sent'::text)"),
        ("where status = 'shipped' and kind = 'shipped'", "where status in ('shipped', 'sent') and kind = 'shipped'"),
        ("SELECT 1 WHERE status<>'shipped'", "SELECT 1 WHERE status NOT IN ('shipped', 'sent')"),
        ("where upper(status) != 'SHIPPED'", "where upper(status) not in ('SHIPPED', 'SENT')"),
        (
            "case status\r\n  when 'shipped' then case when a then 1 end\r\n  else 0 end",
            "case status\r\n  when 'shipped' then case when a then 1 end\r\n"
            "  when 'sent' then case when a then 1 end\r\n  else 0 end",
        ),
        ("{% set kept = ['paid', \"shipped\"] %}", '{% set kept = [\'paid\', "shipped", "sent"] %}'),
        ("where {{ column }} = 'shipped'", "where {{ column }} in ('shipped', 'sent')"),
        ("where status in ('sent', 'shipped')", None),
        ("case status when 'sent' then 1 when 'shipped' then 2 end", None),
        ("select coalesce(status, 'shipped'), 'shipped' as a -- status = 'shipped'", None),
        ("where status >= 'shipped' or status = 'shipped' || suffix", None),
        ("{{ labels['shipped'] }}", None),
    ],
)
def test_a_new_value_is_treated_as_the_old_one(before, after):
    assert extend_values(before, NEW, {"status"}) == (after or before)


def test_a_number_is_extended_only_beside_its_column():
    assert extend_values("where code = 3 and size = 3", {"7": "3"}, {"code"}) == "where code in (3, 7) and size = 3"
    assert extend_values("where code = 3", {"7": "3"}, None) == "where code = 3"


@pytest.mark.parametrize("value", ["a') or (true", "{{ run_query('x') }}", "a\nb", "a\\"])
def test_a_value_that_could_be_code_is_never_written(value):
    with pytest.raises(NoDraft):
        extend_values("where status = 'shipped'", {value: "shipped"}, None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "models:\n  - name: orders  # ours\n\n  # Next\n  - name: other\n",
            "models:\n  - name: orders  # ours\n    columns:\n      - name: id\n        data_tests:\n"
            "          - unique\n\n  # Next\n  - name: other\n",
        ),
        (
            "\ufeffmodels:\r\n- name: orders\r\n  columns:\r\n  - name: ID\r\n    tests:\r\n    - not_null",
            "\ufeffmodels:\r\n- name: orders\r\n  columns:\r\n  - name: ID\r\n    tests:\r\n    - not_null\r\n"
            "    - unique\r\n",
        ),
        (
            "models:\n- name: orders\n  columns:\n  - name: id\n    description: |\n      A key.\n- name: b\n",
            "models:\n- name: orders\n  columns:\n  - name: id\n    description: |\n      A key.\n"
            "    data_tests:\n      - unique\n- name: b\n",
        ),
        (
            "models: [{name: orders, columns: [{name: id, tests: [not_null]}]}]",
            "models: [{name: orders, columns: [{name: id, tests: [not_null, unique]}]}]",
        ),
        (
            "models:\n- name: orders\n  columns: []\n",
            "models:\n- name: orders\n  columns: [{name: id, data_tests: [unique]}]\n",
        ),
        ("models:\n- name: a\n  columns: &all\n  - name: id\n- name: orders\n  columns: *all\n", None),
        ("models:\n- name: orders\n  columns:\n", None),
    ],
)
def test_a_test_is_inserted_and_nothing_else_changes(before, after):
    entry = properties.declaration(properties.load(before), "model.shop.orders")
    if after is None:
        with pytest.raises(NoDraft):
            properties.add_test(before, entry, "id", "unique", "data_tests")
    else:
        assert properties.add_test(before, entry, "id", "unique", "data_tests") == after


@pytest.mark.parametrize(("rest", "alias"), [("", " as orders"), (" where a", " as orders"), (" o", ""), (" as o", "")])
def test_a_table_gets_its_old_column_back_where_it_is_read(rest, alias):
    table = Asset("urn:li:dataset:(urn:li:dataPlatform:duckdb,db.raw.orders,PROD)", dbt_id="source.db.raw.orders")
    start = "select {{ dollars('amount') }} from "
    source = "{{ source('raw', 'orders') }}"
    restored = restore_names(start + source + rest, table, {"amount": "cents"}, "duckdb")
    assert restored == f"{start}(select *, cents as amount from {source}){alias}{rest}"

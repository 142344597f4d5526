import pytest

from lineage.core.observations import Column
from lineage.core.snapshot import Asset
from lineage.core.urns import name_of
from lineage.gateways.datahub.sql.predicates import selecting_columns

INPUTS = [
    Asset(
        f"urn:li:dataset:(urn:li:dataPlatform:bigquery,{name},PROD)", columns=(Column("id", "int"), Column(own, "int"))
    )
    for name, own in (("shop.raw.orders", "a"), ("shop.staging.orders", "b"), ("shop.raw.users", "c"))
]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 1 FROM raw.orders r JOIN staging.orders s ON r.id = s.b", {"raw.orders.id", "staging.orders.b"}),
        ("SELECT 1 FROM `shop.RAW.orders` r WHERE r.id > 0", {"raw.orders.id"}),
        ("SELECT 1 FROM orders o WHERE o.id > 0 AND o.a > 0", {"raw.orders.id", "staging.orders.id", "raw.orders.a"}),
        ("SELECT 1 FROM users t WHERE t.c > 0 UNION ALL SELECT 1 FROM raw.orders t", {"raw.users.c"}),
        ("WITH u AS (SELECT * FROM users) SELECT 1 FROM u WHERE u.c > 0", {"raw.users.c"}),
        ("SELECT 1 FROM users u WHERE u.dropped > 0", {"raw.users.dropped"}),
    ],
)
def test_a_condition_s_column_belongs_to_the_table_that_the_sql_means(sql, expected):
    found = selecting_columns(sql, "bigquery", INPUTS)
    assert {f"{name_of(urn).removeprefix('shop.')}.{column}" for urn, column in found} == expected

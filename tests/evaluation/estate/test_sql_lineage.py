import pytest

from evaluation.estate.sql_lineage import UntraceableSql, column_lineage

A = "db.raw.a"
B = "db.raw.b"
TABLES = {A: ["id", "amount", "unit price"], B: ["id", "rate"]}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select * from db.raw.b", {"id": [(B, "id")], "rate": [(B, "rate")]}),
        ("select * exclude (id) from db.raw.b", {"rate": [(B, "rate")]}),
        (
            "with x as (select * from db.raw.a), y as (select amount * 2 as twice from x) select y.* from y",
            {"twice": [(A, "amount")]},
        ),
        (
            "select amount * rate as paid, 1 as one from db.raw.a join db.raw.b using (id)",
            {"paid": [(A, "amount"), (B, "rate")], "one": []},
        ),
        ("select amount as x from db.raw.a union all select rate from db.raw.b", {"x": [(A, "amount"), (B, "rate")]}),
        ("select id from (select * from db.raw.a) where amount > 0", {"id": [(A, "id")]}),
        ("with a as (select rate as amount from db.raw.b) select amount from a", {"amount": [(B, "rate")]}),
        ('select "unit price" as "a b" from "DB"."Raw"."A"', {"a b": [(A, "unit price")]}),
    ],
)
def test_each_column_is_traced_to_the_values_that_it_is_made_from(sql, expected):
    assert column_lineage(sql, TABLES) == expected


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select * from db.raw.c", "db.raw.c"),
        ("select missing from db.raw.a", "missing"),
        ("select from where", "could not be traced"),
        ("drop table db.raw.a", "not a query"),
    ],
)
def test_sql_that_cannot_be_traced_is_refused_and_never_gives_less_lineage(sql, cause):
    with pytest.raises(UntraceableSql, match=cause):
        column_lineage(sql, TABLES)

"""A probe gives the same figures on the emulators as on DuckDB."""

import pytest

from lineage.core.asset_rules import Check, Range
from lineage.core.times import DAY, parse_time
from tests.lineage.gateways.warehouses.stores import NOW

pytestmark = pytest.mark.slow

RULE = {
    "partition_filter": "id > 0",
    "distinct_columns": ("status",),
    "checks": (
        Check(column="id", unique=True),
        Check(column="amount", range=Range(max=2)),
        Check(column="status", accepted_values=("it's", "a\\b")),
        Check(sql="id < 3"),
    ),
}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("DATE", ("2026-03-01", "2026-03-10", "2099-01-01")),
        ("TIMESTAMP", ("2026-03-01 23:00:00", "2026-03-10 01:00:00", None)),
        ("TIMESTAMPTZ", ("2026-03-02 08:00:00+09", "2026-03-10 01:00:00Z", "2099-01-01")),
        ("VARCHAR", ("2026-03-02T08:00:00+09:00", "2026-03", "soon")),
        ("BIGINT", (20260301, 20260310, 0)),
        ("BIGINT", (1772323200, 1772409600, 4070908800)),
    ],
)
def test_a_probe_gives_duckdbs_figures_and_its_queries_repeat_them(hosted, duck, tmp_path, kind, values):
    rows = zip((1, 1, 3), ("it's", "a\\b", "c"), (1.5, None, 4.0), values, strict=True)
    duck.fill(f"id BIGINT, status VARCHAR, amount DOUBLE, event_time {kind}", list(rows))
    hosted.copy(duck, tmp_path)
    expected = duck.probe(rule=RULE, at=NOW - DAY)
    probe = hosted.probe(rule=RULE, at=NOW - DAY)
    for figure in ("failure", "rows", "columns", "periods", "newest", "future_rows"):
        assert getattr(probe, figure) == getattr(expected, figure)
    assert [check.failures for check in probe.checks] == [check.failures for check in expected.checks]
    queries = (probe.sql.newest, probe.sql.future, *(check.sql for check in probe.checks))
    [[newest, *counts]] = hosted.query("SELECT " + ", ".join(f"({sql})" for sql in queries))
    assert parse_time(str(newest)) == expected.newest
    assert counts == [expected.future_rows, *(check.failures for check in expected.checks)]


def test_every_form_of_iso_text_is_read(hosted, duck, tmp_path):
    times = [
        ("10:30", "10:30:00"),
        ("10:30Z", "10:30:00"),
        ("10:30+02:00", "08:30:00"),
        ("10:30 -0200", "12:30:00"),
        ("10:30 UTC", "10:30:00"),
        ("10:30:15 Z", "10:30:15"),
        ("10:30:15UTC", "10:30:15"),
        ("10:30:15 +02", "08:30:15"),
        ("10:30:15.123456789", "10:30:15.123"),
        ("10:30:15.123456789Z", "10:30:15.123"),
    ]
    days = [f"2026-02-{day}" for day in range(10, 10 + len(times))]
    duck.fill("event_time VARCHAR", [(f"{day}T{written}",) for day, (written, _) in zip(days, times, strict=True)])
    hosted.copy(duck, tmp_path)
    expected = [parse_time(f"{day}T{utc}Z") for day, (_, utc) in zip(days, times, strict=True)]
    assert [period.first for period in hosted.probe().periods] == expected


def test_a_check_that_is_refused_leaves_the_others(hosted, duck, tmp_path):
    duck.fill("id BIGINT", [(1,), (5,)])
    hosted.copy(duck, tmp_path)
    wrong, right = hosted.probe(rule={"checks": (Check(sql="missing > 0"), Check(sql="id < 3"))}).checks
    assert "missing" in wrong.error.lower()
    assert (wrong.failures, right.failures) == (None, 1)


@pytest.mark.parametrize("table", ["order", "orders_2"])
def test_a_missing_table_is_named(hosted, duck, tmp_path, table):
    duck.fill("id BIGINT", [(1,)])
    hosted.copy(duck, tmp_path)
    assert f"has no table shop.sales.{table} that" in hosted.probe(table).failure

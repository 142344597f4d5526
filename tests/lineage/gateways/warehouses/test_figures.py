"""What a probe counts. `verified` also runs each reproduction query and compares."""

from datetime import date, timedelta

import pytest

from lineage.core.asset_rules import Check, Range
from lineage.core.times import DAY, parse_time
from lineage.gateways.warehouses.session import Session
from tests.lineage.gateways.warehouses.stores import NOW, text_of

COLUMNS = 'id INTEGER, "Amount" DOUBLE PRECISION, status TEXT, ordered_at TIMESTAMP'
ROWS = [
    (1, 10.5, "new", "2026-03-01 08:00:00"),
    (2, None, "paid", "2026-03-01 23:59:59"),
    (2, -4, "it's odd", "2026-03-02 00:00:00"),
    (4, 100, None, "2026-03-09 10:00:00"),
    (5, 1, "paid", None),
    (6, 2, "paid", "1999-01-01 00:00:00"),
    (1, 3, "paid", "2099-01-01 00:00:00"),
]
CHECKS = (
    Check(column="amount", range=Range(min=0, max=50)),
    Check(column="AMOUNT", not_null=True),
    Check(column="status", accepted_values=("new", "it's odd")),
    Check(column="id", accepted_values=("1", "2.0")),
    Check(column="id", unique=True),
    Check(sql="amount > id OR status LIKE '%odd' -- a comment"),
)
RULE = {"checks": CHECKS, "distinct_columns": ("status", "absent")}


@pytest.fixture
def orders(store):
    store.fill(COLUMNS, ROWS)
    return store


def test_figures_are_given_per_day_and_in_total(orders):
    probe = orders.verified(rule=RULE)
    assert (probe.rows, probe.future_rows, probe.newest) == (7, 1, parse_time("2026-03-09T10:00"))
    assert [(period.day, period.rows) for period in probe.periods] == [
        (parse_time("2026-03-01"), 2),
        (parse_time("2026-03-02"), 1),
        (parse_time("2026-03-09"), 1),
    ]
    first = probe.periods[0]
    assert (first.first, first.last) == (parse_time("2026-03-01T08:00"), parse_time("2026-03-01T23:59:59"))
    amount, status = probe.columns[1:3]
    assert (amount.name, amount.mean, amount.min, amount.max, amount.distinct) == ("amount", 18.75, -4, 100, None)
    assert (status.distinct, first.columns[2].distinct, first.columns[1].null_share) == (3, 2, 0.5)
    assert [check.failures for check in probe.checks] == [2, 1, 4, 3, 2, 2]


def test_a_probe_is_one_scan_and_one_more_for_each_unique_check(orders, monkeypatch):
    scans = []
    scan = Session.scan
    monkeypatch.setattr(Session, "scan", lambda session, sql: scans.append(sql) or scan(session, sql))
    assert orders.probe(rule=RULE).rows == 7
    # Only Postgres counts distinct totals with ROLLUP. SQLite's types prove nothing, so it also needs a look.
    assert len(scans) == {"postgres": 1, "duckdb": 2, "sqlite": 3}[orders.platform] + 1


def test_a_probe_of_an_earlier_time_leaves_out_later_rows(orders):
    probe = orders.verified(rule=RULE, at=parse_time("2026-03-01T12:00"))
    assert (probe.rows, probe.future_rows, probe.newest) == (4, 1, parse_time("2026-03-01T08:00"))
    assert [period.rows for period in probe.periods] == [1]
    assert [check.failures for check in probe.checks] == [0, 0, 3, 2, 1, 2]


def test_rows_up_to_a_day_ahead_count_and_later_ones_are_future(store):
    store.fill("at_time TIMESTAMP", [("2026-03-11 12:00:00",), ("2026-03-11 12:00:01",)])
    probe = store.verified()
    assert (probe.newest, probe.future_rows, [period.rows for period in probe.periods]) == (NOW + DAY, 1, [1])


def test_only_the_newest_sixty_days_with_rows_are_kept(store):
    store.fill("day DATE", [(str(date(2026, 3, 1) - timedelta(weeks=back)),) for back in range(100)])
    probe = store.verified()
    assert (probe.rows, len(probe.periods), probe.periods[-1].day) == (100, 60, parse_time("2026-03-01"))


def test_a_table_of_only_very_old_rows_still_has_a_newest(store):
    store.fill("day DATE", [("1968-05-01",), ("1960-01-01",)])
    probe = store.verified()
    assert (probe.newest, probe.periods) == (parse_time("1968-05-01"), ())


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS.rpartition(",")[0]])
def test_an_empty_table_has_no_rows_rather_than_no_answer(store, columns):
    store.fill(columns, [])
    probe = store.verified(rule=RULE)
    assert (probe.rows, probe.newest, probe.columns[0].null_share, probe.columns[2].distinct) == (0, None, None, 0)
    assert [check.failures for check in probe.checks] == [0] * 6


def test_a_table_without_times_still_gets_totals(store):
    store.fill(COLUMNS.rpartition(",")[0], [row[:3] for row in ROWS])
    probe = store.verified(rule=RULE, at=NOW - 5 * DAY)
    assert (probe.rows, probe.time_column, probe.periods) == (7, None, ())
    assert [check.failures for check in probe.checks] == [2, 1, 4, 3, 2, 2]


def test_a_partition_filter_limits_every_figure(orders):
    probe = orders.verified(rule={**RULE, "partition_filter": "id = 2 OR id = 6"}, at=NOW - 2 * DAY)
    assert (probe.rows, probe.future_rows, probe.newest) == (3, 0, parse_time("2026-03-02"))


@pytest.mark.parametrize("text", ["1=1; DROP TABLE orders", "1=1) OR (1=1", "SELECT 1", "absent > 1", "id, id", " "])
def test_a_bad_partition_filter_fails_the_probe_by_name(orders, text):
    assert "partition_filter" in orders.probe(rule={"partition_filter": text}).failure
    assert orders.probe().rows == 7


def test_broken_checks_do_not_spoil_the_rest(orders):
    broken = [
        Check(column="absent", not_null=True),
        Check(column="absent", unique=True),
        Check(column="status", range=Range(min=1)),
        Check(column="id", accepted_values=("one",)),
        *(
            Check(sql=text)
            for text in ("absent > 1", '"absent" > 1', "id >", "1=1; DELETE FROM orders", "no_such(id)", "SUM(id) > 1")
        ),
        Check(sql="(" * 2000 + "id > 1" + ")" * 2000),
    ]
    probe = orders.verified(rule={"checks": (*broken, CHECKS[0])})
    assert [(check.failures, bool(check.error)) for check in probe.checks] == [(None, True)] * len(broken) + [
        (2, False)
    ]
    assert "absent" in probe.checks[4].error
    assert probe.rows == 7


def test_a_check_may_consult_another_table(orders):
    orders.fill("id INTEGER", [(1,), (2,)], table="known")
    known = f"{orders.prefix.partition('.')[2]}.known"
    assert orders.verified(rule={"checks": (Check(sql=f"id IN (SELECT id FROM {known})"),)}).checks[0].failures == 3


def test_a_column_that_cannot_be_counted_spoils_only_its_check(postgres):
    postgres.fill("body JSON, paid BOOLEAN", [("{}", True), ("{}", False)])
    checks = (Check(column="body", unique=True), Check(column="paid", accepted_values=("true",)))
    probe = postgres.verified(rule={"checks": checks})
    assert ("json" in probe.checks[0].error, probe.checks[1].failures) == (True, 1)


def test_a_very_wide_table_has_every_column_measured(store):
    store.fill(", ".join(f"c{place} INTEGER" for place in range(300)), [tuple(range(300))])
    probe = store.verified(rule={"distinct_columns": ("c299",)})
    assert {column.name: column.max for column in probe.columns} == {f"c{place}": place for place in range(300)}
    assert [column.name for column in probe.columns if column.distinct] == ["c299"]


@pytest.mark.parametrize("kind", ["duck", "postgres"])
def test_nan_and_infinities_never_reach_a_result(request, kind):
    store = request.getfixturevalue(kind)
    store.fill(
        "a DOUBLE PRECISION, b DOUBLE PRECISION, seen_at TIMESTAMPTZ",
        [("NaN", "-Infinity", "2026-03-01 00:00:00Z"), ("1", "2", "infinity"), ("3", "4", "-infinity")],
    )
    probe = store.verified()
    assert [(column.mean, column.min, column.max) for column in probe.columns[:2]] == [(None, 1, None), (None, None, 4)]
    assert (probe.future_rows, probe.newest) == (1, parse_time("2026-03-01"))


def test_the_order_of_summation_does_not_show(duck):
    results = set()
    for order in ("i", "hash(i)", "-i"):
        duck.run(
            "CREATE OR REPLACE TABLE orders AS SELECT sin(i) * 1e6 AS wave, (i - 9999.5) / 7 AS balanced, "
            f"DATE '2026-03-01' + CAST(i % 3 AS INTEGER) AS day FROM range(20000) AS r(i) ORDER BY {order}"
        )
        probe = duck.probe()
        assert probe.rows == 20000
        results.add(text_of(probe))
    assert len(results) == 1

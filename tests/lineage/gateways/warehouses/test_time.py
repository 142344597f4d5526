"""Which column dates the rows, and how its values are read."""

import pytest

from lineage.core.times import DAY, parse_time
from tests.lineage.gateways.warehouses.stores import NOW

pytestmark = pytest.mark.slow

MIDNIGHT = parse_time("2026-03-01T00:00:00Z")
SAME_MOMENT = [
    "2026-03-01T09:00:00+09:00",
    "2026-03-01 09:00:00+0900",
    "2026-03-01 09:00:00 +09:00",
    "2026-03-01 09:00+09",
    "2026-02-28T18:30:00.000-05:30",
    "2026-03-01T00:00:00Z",
    "2026-03-01 00:00:00 UTC",
    "2026-03-01T00:00:00.000000",
    "2026-03-01 00:00",
    " 2026-03-01 ",
    "2026-03",
]
NO_TIME = ["", "now", "infinity", "2460000", "12:30", "2026-02-30", "2025-02-29 10:00", "2026-13", "2026-03-01 25:00"]


def test_text_times_in_any_zone_are_one_moment_and_other_text_is_no_time(store):
    store.fill("seen TEXT", [(text,) for text in (*SAME_MOMENT, *NO_TIME, "2024-02-29", "2026-03-01 soon")])
    probe = store.verified(rule={"time_column": "SEEN"}, at=NOW - DAY)
    leap_day, period = probe.periods
    assert (period.rows, period.first, period.last) == (len(SAME_MOMENT), MIDNIGHT, MIDNIGHT)
    assert (leap_day.rows, probe.rows) == (1, len(SAME_MOMENT) + len(NO_TIME) + 2)
    assert (probe.future_rows, probe.time_column_from) == (0, "policy")


@pytest.mark.parametrize("at", [NOW, MIDNIGHT])
@pytest.mark.parametrize(
    ("column", "value", "source"),
    [
        ("x DATE", "2026-03-01", "type"),
        ("x TIMESTAMP", "2026-03-01 00:00:00", "type"),
        ("x TIMESTAMP(3)", "2026-03-01 00:00:00", "type"),
        ("x TIMESTAMPTZ", "2026-03-01 09:00:00+09:00", "type"),
        ("created_at INTEGER", MIDNIGHT // 1000, "name"),
        ("created_at DOUBLE PRECISION", MIDNIGHT / 1000, "name"),
        ('"eventTimeMs" BIGINT', MIDNIGHT, "name"),
        ("ts BIGINT", MIDNIGHT * 1000, "name"),
        ("date_key INTEGER", 20260301, "name"),
        ("ds TEXT", "20260301", "name"),
        ("month VARCHAR(7)", "2026-03", "name"),
        ("x TEXT", "2026-03-01T00:00:00Z", "contents"),
    ],
)
def test_each_way_of_storing_a_time_is_read_as_utc(store, column, value, source, at):
    store.fill(f"note TEXT, id BIGINT, {column}", [("a", MIDNIGHT, value), ("b", MIDNIGHT, None)])
    probe = store.verified(at=at)
    assert (probe.newest, probe.time_column_from, probe.rows) == (MIDNIGHT, source, 2)
    assert [(period.day, period.rows) for period in probe.periods] == [(MIDNIGHT, 1)]


@pytest.mark.parametrize(("good", "bad"), [(20260301, 20260231), (MIDNIGHT // 1000, 9 * 10**18), (MIDNIGHT, -1)])
def test_a_number_that_is_no_time_leaves_its_row_undated(store, good, bad):
    store.fill("order_date BIGINT", [(good,), (good,), (bad,)])
    probe = store.verified()
    assert (probe.rows, probe.newest, probe.future_rows) == (3, MIDNIGHT, 0)


@pytest.mark.parametrize("kind", ["TIMESTAMP_NS", "TIMESTAMP_MS", "TIMESTAMP_S"])
def test_duckdb_timestamps_of_any_precision_are_read(duck, kind):
    duck.fill(f"x {kind}", [("2026-03-01 00:00:00",)])
    assert duck.verified(at=NOW - DAY).newest == MIDNIGHT


def test_a_sqlite_time_column_may_hold_epoch_numbers(lite):
    lite.fill("x DATETIME", [(MIDNIGHT,)])
    assert lite.verified().newest == MIDNIGHT


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [
        ("_loaded_at DATE, updated_at DATE, ordered_at DATE", "ordered_at"),
        ("ingested_at DATE, order_date TEXT", "order_date"),
        ("order_date TEXT, placed DATE", "placed"),
        ("birth_date DATE, due_date DATE, expires_at DATE, _loaded_at DATE", "_loaded_at"),
        ("dropoff_datetime DATE, pickup_datetime DATE", "pickup_datetime"),
        ("created_at DATE, event_time DATE", "event_time"),
        ("date_of_birth DATE", None),
    ],
)
def test_when_a_row_happened_is_preferred(store, columns, chosen):
    store.fill(columns, [("2026-03-01",) * (columns.count(",") + 1)])
    assert store.verified().time_column == chosen


def test_durations_and_words_are_not_times_whatever_their_name(store):
    store.fill("response_time_ms INTEGER, day TEXT, month INTEGER", [(250, "Monday", 3)])
    assert store.verified().time_column is None


@pytest.mark.parametrize(
    ("hint", "expected"),
    [("UPDATED_AT", ("updated_at", "lineage")), ("note", ("ordered_at", "type")), ("absent", ("ordered_at", "type"))],
)
def test_a_hint_is_taken_only_if_that_column_holds_times(store, hint, expected):
    store.fill("ordered_at DATE, updated_at TEXT, note TEXT", [("2026-03-01", "2026-03-02", "hello")])
    probe = store.verified(time_hint=hint)
    assert (probe.time_column, probe.time_column_from) == expected


@pytest.mark.parametrize(("name", "reason"), [("absent", "is not a column"), ("note", "does not hold times")])
def test_a_wrong_configured_time_column_is_a_failure(store, name, reason):
    store.fill("ordered_at DATE, note TEXT", [("2026-03-01", "hello")])
    assert reason in store.probe(rule={"time_column": name}).failure


def test_a_configured_column_is_read_however_many_of_its_first_rows_are_null(store):
    store.fill("seen BIGINT", [(None,)] * 1500 + [(MIDNIGHT,)])
    assert store.verified(rule={"time_column": "seen"}).newest == MIDNIGHT

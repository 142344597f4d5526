"""SQL as real projects write it. Each form is followed without a gap, and a fault is traced through it."""

import pytest

from tests.lineage.investigation.faults import LAST_3_DAYS
from tests.lineage.investigation.shop import Model, blamed, gaps

pytestmark = pytest.mark.slow

DAILY = "SELECT {day} AS day, SUM(amount) AS revenue FROM "
CENTS = f"UPDATE orders SET amount = amount * 100 WHERE {LAST_3_DAYS}"
AS_JSON = (
    "SELECT id, ordered_at, CAST(json_object('amount', amount, 'status', status, 'items', [amount]) AS TEXT) AS payload"
)
AS_TEXT = "SELECT id, ordered_at, status, CAST(amount AS TEXT) AS amount"
AS_CHANGES = (
    "SELECT row_number() OVER (ORDER BY id, step) AS lsn, id AS order_id, ordered_at, amount "
    "FROM range(2) AS steps(step) CROSS JOIN (SELECT *"
)
# The warehouse, what the feed makes of the orders, and the mart's SQL.
FORMS = {
    "UNION": ("duck", "SELECT *", DAILY + "(SELECT * FROM {feed} UNION SELECT * FROM {feed}) AS both_copies"),
    "EXCEPT": ("postgres", "SELECT *", DAILY + "(SELECT * FROM {feed} EXCEPT SELECT * FROM {feed} WHERE id < 0) AS o"),
    "now()": ("duck", "SELECT *", DAILY + "{feed} WHERE ordered_at < now()"),
    "ALL of an array": ("postgres", "SELECT *", DAILY + "{feed} WHERE status <> ALL (ARRAY['void', 'cancelled'])"),
    "names by position": (
        "postgres",
        "SELECT ordered_at AS created_at, amount AS total",
        DAILY + "{feed} AS o (ordered_at, amount)",
    ),
    "NATURAL JOIN": (
        "duck",
        "SELECT *",
        DAILY + "{feed} AS o NATURAL JOIN (SELECT *, ROW_NUMBER() OVER (PARTITION BY id) AS copy FROM {feed}) AS n "
        "WHERE n.copy = 1",
    ),
    "an amount in text": ("duck", AS_TEXT, DAILY + "(SELECT ordered_at, amount::DOUBLE AS amount FROM {feed}) AS o"),
    "an amount in text, on Postgres": (
        "postgres",
        AS_TEXT,
        DAILY + "(SELECT ordered_at, CAST(amount AS NUMERIC) AS amount FROM (SELECT * FROM {feed}) AS source) AS o",
    ),
    "an amount in JSON": (
        "postgres",
        AS_JSON,
        DAILY + "(SELECT ordered_at, (payload::jsonb ->> 'amount')::NUMERIC AS amount FROM {feed}) AS o",
    ),
    "an amount in a struct": (
        "duck",
        "SELECT id, ordered_at, struct_pack(amount, status) AS detail",
        "SELECT {day} AS day, SUM(o.detail.amount) AS revenue FROM {feed} AS o",
    ),
    "the latest of a log of changes": (
        "duck",
        AS_CHANGES,
        DAILY + "(SELECT * FROM {feed} QUALIFY ROW_NUMBER() OVER (PARTITION BY order_id ORDER BY lsn DESC) = 1) AS o",
    ),
    "months by their last day": (
        "duck",
        "SELECT *",
        "SELECT last_day({day}) AS day, SUM(amount) AS revenue FROM {feed}",
    ),
    "weeks by their last day": (
        "postgres",
        "SELECT *",
        "SELECT CAST(DATE_TRUNC('week', ordered_at) AS DATE) + 6 AS day, SUM(amount) AS revenue FROM {feed}",
    ),
    "days in the database's own zone": (
        "postgres",
        "SELECT *",
        "SELECT CAST((ordered_at - INTERVAL '5 hours') AT TIME ZONE 'UTC' AS DATE) AS day, SUM(amount) AS revenue "
        "FROM {feed}",
    ),
}


def feed(shop, select):
    closing = ")" if select == AS_CHANGES else ""
    shop.change(f"CREATE OR REPLACE TABLE feed AS {select} FROM orders{closing}")
    shop.deploy()


@pytest.mark.parametrize("form", FORMS)
def test_the_form_is_followed(make_shop, form):
    store, select, sql = FORMS[form]
    shop = make_shop(store, days=42, per_day=80)
    shop.models = {"daily_revenue": Model(sql + " GROUP BY 1")}
    feed(shop, select)
    sound = shop.diagnose()
    assert (sound.verdict, gaps(sound)) == ("healthy", {}), sound.summary

    shop.change(CENTS)
    feed(shop, select)
    diagnosis = shop.diagnose()
    assert blamed(diagnosis) == [("feed", "distribution")], diagnosis.summary
    assert shop.query(diagnosis.causes[0].finding.rows_sql)


@pytest.mark.parametrize(
    "rows",
    [
        "jsonb_array_elements(payload::jsonb -> 'items') AS item",
        "unnest(string_to_array(payload, 'status')) WITH ORDINALITY AS parts (part, place) WHERE parts.place = 1",
    ],
    ids=["JSON array", "WITH ORDINALITY"],
)
def test_rows_that_a_function_makes_are_followed(make_shop, rows):
    shop = make_shop("postgres", per_day=80)
    shop.models = {
        "daily_revenue": Model(f"SELECT {{day}} AS day, COUNT(*) AS revenue FROM {{feed}}, {rows} GROUP BY 1")
    }
    feed(shop, AS_JSON)
    diagnosis = shop.diagnose()
    assert (diagnosis.verdict, gaps(diagnosis)) == ("healthy", {}), diagnosis.summary


class TestFieldsOfJson:
    @pytest.fixture
    def shop(self, make_shop):
        shop = make_shop()
        shop.models = {
            "stg_orders": Model(
                "SELECT ordered_at, payload ->> 'amount' AS amount, payload ->> 'status' AS status FROM {feed}"
            ),
            "daily_revenue": Model(
                "SELECT {day} AS day, SUM(CAST(amount AS DOUBLE)) AS revenue FROM {stg_orders} "
                "WHERE status IN ('paid', 'shipped') GROUP BY 1"
            ),
        }
        return shop

    def rename_a_status(self, shop):
        shop.change(f"UPDATE orders SET status = 'in_transit' WHERE status = 'shipped' AND {LAST_3_DAYS}")
        feed(shop, AS_JSON)

    def test_a_new_value_is_blamed_on_the_column_that_holds_it(self, shop):
        self.rename_a_status(shop)
        [cause] = shop.diagnose().causes
        assert (cause.kind, cause.column) == ("new_value", "payload")
        assert cause.finding.replaces == {"in_transit": "shipped"}

    @pytest.mark.parametrize("tagged", [{"feed": ["payload"]}, {"stg_orders": ["status"]}], ids=str)
    def test_a_sensitive_field_is_never_named(self, shop, tagged):
        shop.pii = tagged
        self.rename_a_status(shop)
        snapshot, diagnosis = shop.investigate()
        assert diagnosis.verdict != "healthy"
        assert b"in_transit" not in snapshot.encode()

    def test_nor_is_the_json_that_holds_one_which_the_number_does_not_read(self, shop):
        shop.models[
            "stg_orders"
        ].sql = "SELECT ordered_at, amount, payload ->> 'land' AS land, 'paid' AS status FROM {feed}"
        shop.pii = {"stg_orders": ["land"]}
        shop.change(f"DELETE FROM orders WHERE country = 'FR' AND {LAST_3_DAYS}")
        feed(shop, "SELECT id, ordered_at, amount, CAST(json_object('land', country || '-private') AS TEXT) AS payload")
        snapshot, diagnosis = shop.investigate()
        assert blamed(diagnosis) == [("feed", "missing_rows")], diagnosis.summary
        assert b"-private" not in snapshot.encode()

    def test_an_edit_of_the_model_that_takes_them_out_is_tried(self, shop):
        feed(shop, AS_JSON)
        shop.edit("stg_orders", "FROM {feed}", "FROM {feed} WHERE id % 2 = 0")
        diagnosis = shop.diagnose()
        assert blamed(diagnosis) == [("stg_orders", "sql_change")], diagnosis.summary


WITH_FEES = "{orders} AS o LEFT JOIN {feed} AS f ON f.order_id = o.id"
SOME_FEES = (
    """SELECT CASE WHEN id % 20 > 0 THEN id ELSE -id END AS order_id, '5' AS fee, '{"kind": "promo"}' AS terms"""
)
IS_PAID = "{feed} WHERE status = 'paid'"
# What the feed makes of the orders, the revenue, and where that comes from.
PARSING = {
    "a CASE after an outer join": (
        SOME_FEES,
        "SUM(amount * CASE WHEN f.terms::jsonb ->> 'kind' = 'promo' THEN 0.5 ELSE 9 END)",
        WITH_FEES,
    ),
    "CONCAT after an outer join": (SOME_FEES, "SUM(amount * CAST(CONCAT('9', f.fee) AS NUMERIC))", WITH_FEES),
    "a flag as a number": ("SELECT *, (status = 'paid')::TEXT AS paid", "SUM(amount * paid::BOOLEAN::INT)", "{feed}"),
    "money": ("SELECT id, ordered_at, '$' || amount AS amount", "SUM(amount::MONEY::NUMERIC)", "{feed}"),
    "filtered text that is no number": (
        "SELECT id, ordered_at, status, CASE status WHEN 'paid' THEN amount::TEXT ELSE 'n/a' END AS amount",
        "SUM(CAST(amount AS NUMERIC))",
        IS_PAID,
    ),
    "filtered text that is no JSON": (
        "SELECT id, ordered_at, status, CASE status WHEN 'paid' THEN json_object('a', amount)::TEXT ELSE '-' END AS p",
        "SUM((p::jsonb ->> 'a')::NUMERIC)",
        IS_PAID,
    ),
    "text that is grouped by": (
        "SELECT id, ordered_at, CAST(id % 3 + 1 AS TEXT) AS price",
        "SUM(total)",
        "(SELECT ordered_at, CAST(price AS INT) * COUNT(*) AS total FROM {feed} GROUP BY ordered_at, price) AS totals",
    ),
}


@pytest.mark.parametrize("form", PARSING)
def test_parsing_at_the_source_leaves_a_models_result_as_it_is(make_shop, form):
    select, revenue, rows = PARSING[form]
    shop = make_shop("postgres", per_day=60)
    shop.models = {"daily_revenue": Model(f"SELECT {{day}} AS day, {revenue} AS revenue FROM {rows} GROUP BY 1")}
    feed(shop, select)
    diagnosis = shop.diagnose()
    assert (diagnosis.verdict, gaps(diagnosis)) == ("healthy", {}), diagnosis.summary


def test_lines_that_differ_only_in_a_uuid_are_no_copies(make_shop):
    shop = make_shop("postgres", per_day=100)
    shop.change(
        "CREATE TABLE lines AS SELECT id, CAST(md5(id::TEXT) AS UUID) AS order_id, amount FROM orders",
        "CREATE OR REPLACE TABLE orders AS SELECT CAST(md5(id::TEXT) AS UUID) AS id, ordered_at FROM orders",
    )
    shop.models = {"daily_revenue": Model(DAILY + "{lines} AS l JOIN {orders} AS o ON o.id = l.order_id GROUP BY 1")}
    shop.deploy()
    diagnosis = shop.diagnose()
    assert diagnosis.verdict == "healthy", diagnosis.summary


@pytest.mark.parametrize(
    "is_valid",
    ["o.ordered_at >= p.valid_from AND o.ordered_at < COALESCE(p.valid_to, '9999-12-31')", "p.valid_to IS NULL"],
    ids=["at the time", "current"],
)
def test_a_source_of_versions_is_at_fault_only_when_they_overlap(shop, is_valid):
    shop.change(
        "CREATE TABLE prices AS SELECT id AS product_id, 10 + roll(id, 'price', 20) + version AS amount, "
        "CAST(ago([300, 10][version + 1]) AS TIMESTAMP) AS valid_from, "
        "CAST(CASE version WHEN 0 THEN ago(10) END AS TIMESTAMP) AS valid_to FROM products, range(2) AS v(version)"
    )
    priced = f"{{orders}} AS o JOIN {{prices}} AS p ON p.product_id = o.product_id AND {is_valid}"
    shop.models = {"daily_revenue": Model(f"SELECT {{day}} AS day, SUM(p.amount) AS revenue FROM {priced} GROUP BY 1")}
    shop.deploy()
    sound = shop.diagnose()
    assert sound.verdict == "healthy", sound.summary

    shop.change("UPDATE prices SET valid_to = NULL")
    shop.build()
    assert blamed(shop.diagnose()) == [("prices", "duplicates")]


def test_a_fault_is_traced_past_a_model_whose_sql_cannot_be_followed(shop):
    shop.models[
        "daily_revenue"
    ].sql = (
        "SELECT {day} AS day, SUM(total) AS revenue FROM {fct_sales} UNPIVOT (total FOR part IN (amount)) GROUP BY 1"
    )
    shop.change(CENTS)
    shop.deploy()
    diagnosis = shop.diagnose()
    assert blamed(diagnosis) == [("orders", "distribution")], diagnosis.summary
    assert diagnosis.causes[0].confidence == "probable"
    assert "UNPIVOT" in gaps(diagnosis)["daily_revenue"]

"""`sql` steps for Snowflake, BigQuery and Redshift, against doubles of their drivers."""

import sys
from datetime import date
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from incidents.policy import load_policy
from lineage.gateways.warehouses import engines
from tests.incidents.recovery.conftest import table

pytestmark = pytest.mark.django_db(transaction=True)

ORDERS = table("shop.main.orders")
BACKFILL = "DELETE FROM orders WHERE day >= :period_start AND note LIKE 'a%'"


class ProgrammingError(Exception):
    def __init__(self, message, **fields):
        super().__init__(message)
        self.__dict__.update(fields)


@pytest.fixture
def create_engine(monkeypatch):
    create = Mock()
    create.pooled = create.return_value.raw_connection.return_value
    create.cursor = create.pooled.cursor.return_value
    create.cursor.rowcount = 1
    monkeypatch.setattr(engines, "create_engine", create)
    return create


@pytest.fixture
def bigquery(create_engine, monkeypatch):
    """Gives the client."""
    module = SimpleNamespace(QueryJobConfig=dict, ScalarQueryParameter=lambda *parts: parts)
    monkeypatch.setitem(sys.modules, "google.cloud.bigquery", module)
    client = create_engine.pooled.driver_connection._client
    client.default_query_job_config.labels = {}
    client.query.return_value.num_dml_affected_rows = 3
    return client


def allow(site, platform, **more):
    settings = {"url": f"{platform}://127.0.0.1/shop", "statements": [BACKFILL], **more}
    site.allow({"name": "repair", "assets": ["*"], "timeout": "10m", "backfill": True, "sql": settings})


def test_snowflake_logs_in_with_a_key_pair(site, worker, create_engine, monkeypatch):
    (site.folder / "key.p8").touch()
    monkeypatch.setenv("KEY_PASSPHRASE", "open sesame")
    allow(site, "snowflake", private_key_file="key.p8", private_key_passphrase="${KEY_PASSPHRASE}")
    assert worker.recover(ORDERS).error == ""
    login = create_engine.call_args.kwargs["connect_args"]
    assert (login["private_key_file"], login["private_key_password"]) == (str(site.folder / "key.p8"), "open sesame")
    assert load_policy().recovery.secrets == {"KEY_PASSPHRASE"}
    assert [call.args for call in create_engine.cursor.execute.call_args_list] == [
        ("ALTER SESSION SET ABORT_DETACHED_QUERY = TRUE",),
        ("DELETE FROM orders WHERE day >= %s AND note LIKE 'a%%'", [date(2026, 3, 2)]),
    ]


def test_a_bigquery_job_has_the_steps_time_limit_and_is_not_repeated(site, worker, bigquery):
    allow(site, "bigquery")
    assert "Rows affected: 3." in worker.recover(ORDERS).run.log
    (statement,), options = bigquery.query.call_args
    assert (statement, options["job_retry"]) == (BACKFILL.replace(":period_start", "?"), None)
    assert 500_000 < options["job_config"]["job_timeout_ms"] <= 600_000
    assert options["job_config"]["query_parameters"] == [(None, "DATE", date(2026, 3, 2))]


@pytest.mark.parametrize(
    ("platform", "error", "quoted"),
    [
        ("snowflake", ProgrammingError("Numeric value 'WORDS' is not recognized", sqlstate="22018"), False),
        ("snowflake", ProgrammingError("Duplicate row detected. Row Values: [WORDS]", sqlstate="42P18"), False),
        ("snowflake", ProgrammingError("WORDS", sqlstate="n/a"), False),
        ("snowflake", ProgrammingError("Object 'WORDS' does not exist", sqlstate="42S02"), True),
        ("redshift", ProgrammingError({"C": "22P02", "M": "invalid input syntax for integer: WORDS"}), False),
        ("redshift", ProgrammingError({"C": "XX000", "M": "Invalid digit, Value 'WORDS'"}), False),
        ("redshift", ProgrammingError({"C": "42P01", "M": "relation WORDS does not exist"}), True),
        ("bigquery", ProgrammingError("Bad int64 value: WORDS", errors=[{"reason": "invalidQuery"}]), False),
        ("bigquery", ProgrammingError("Not found: Table WORDS", errors=[{"reason": "notFound"}]), True),
    ],
)
def test_an_error_is_quoted_only_if_its_code_says_that_it_holds_no_row(
    site, worker, create_engine, bigquery, platform, error, quoted
):
    allow(site, platform)
    create_engine.cursor.execute.side_effect = [None, error]
    bigquery.query.side_effect = error
    effect = worker.recover(ORDERS)
    assert "Statement 1 of repair failed" in effect.error
    assert ("WORDS" in effect.error + effect.run.log) == quoted

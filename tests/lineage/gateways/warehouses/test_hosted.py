"""Snowflake, BigQuery and Redshift, as far as they can be tested without the services. Nothing here logs in."""

import importlib.util
import inspect
import json

import pytest
import sqlglot
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from sqlalchemy import event

from lineage.core.asset_rules import AssetRule, Check, Range
from lineage.core.snapshot import Asset
from lineage.core.times import DAY
from lineage.gateways.warehouses.address import address_of
from lineage.gateways.warehouses.engines import engine_for
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.reading import read_table
from lineage.gateways.warehouses.scan import Window
from lineage.gateways.warehouses.session import Session
from tests.lineage.gateways.warehouses.stores import NOW, probe_of

pytestmark = pytest.mark.slow

DRIVERS = {"snowflake": "snowflake", "bigquery": "sqlalchemy_bigquery", "redshift": "sqlalchemy_redshift"}
# For each of DuckDB's types, the name that Snowflake's, BigQuery's and Redshift's column listings give it.
TYPES = {
    "BIGINT": ("NUMBER", "INT64", "bigint"),
    "VARCHAR": ("TEXT", "STRING", "character varying"),
    "DATE": ("DATE", "DATE", "date"),
    "TIMESTAMP": ("TIMESTAMP_NTZ", "DATETIME", "timestamp without time zone"),
    "TIMESTAMPTZ": ("TIMESTAMP_TZ", "TIMESTAMP", "timestamp with time zone"),
}
RULE = {
    "partition_filter": "id > 0",
    "checks": (
        Check(column="id", unique=True),
        Check(column="id", range=Range(max=1)),
        Check(column="status", accepted_values=("it's", "a\\b")),
        Check(sql="id < 3"),
    ),
}


class Translated(Session):
    """Parses each statement in the hosted dialect, and runs sqlglot's translation of it on DuckDB."""

    def __init__(self, platform, connection, columns):
        super().__init__(address_of(WarehousePolicy(platform=platform, url=f"{platform}://"), None), 60)
        self.connection = connection
        self.columns = columns

    _connect = _close = _interrupt = lambda self: None

    def _execute(self, sql):
        # sqlglot would pass an EXPLAIN on untranslated.
        [translation] = sqlglot.transpile(sql.replace("*/ EXPLAIN ", "*/ "), self.dialect.name, "duckdb")
        if "ordinal_position" in sql:
            return [("shop", "main", "orders", *column, place) for place, column in enumerate(self.columns)]
        return self.connection.execute(translation).fetchall()


@pytest.mark.parametrize("platform", DRIVERS)
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("DATE", ("2026-03-01", "2026-03-10", "2099-01-01")),
        ("TIMESTAMP", ("2026-03-01 23:00:00", "2026-03-10 01:00:00", "2099-01-01")),
        ("TIMESTAMPTZ", ("2026-03-02 08:00:00+09", "2026-03-10 01:00:00Z", "2099-01-01")),
        ("VARCHAR", ("2026-03-02T08:00:00+09:00", "2026-03", "soon")),
        ("BIGINT", (20260301, 20260310, 0)),
        ("BIGINT", (1772323200, 1772409600, 4070908800)),
    ],
)
def test_hosted_sql_parses_and_its_translation_gives_duckdbs_figures(duck, platform, kind, values):
    duck.fill(
        f"id BIGINT, status VARCHAR, event_time {kind}",
        list(zip((1, 1, 3), ("it's", "a\\b", "c"), values, strict=True)),
    )
    expected = duck.verified(rule=RULE, at=NOW - DAY)
    named = {"id": "BIGINT", "status": "VARCHAR", "event_time": kind}
    columns = [(name, TYPES[held][list(DRIVERS).index(platform)]) for name, held in named.items()]
    with duck.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        session = Translated(platform, connection, columns)
        window = Window(NOW - DAY, NOW)
        probe = read_table(session, "shop.main.orders", Asset("a"), AssetRule("*", **RULE), window, None, False)
        assert [session.scan(check.sql)[0][0] for check in probe.checks] == [
            check.failures for check in expected.checks
        ]
        assert session.scan(probe.sql.future)[0][0] == expected.future_rows
        assert session.scan(probe.sql.newest)[0][0] is not None
    for figure in ("rows", "columns", "periods", "newest", "future_rows"):
        assert getattr(probe, figure) == getattr(expected, figure)


@pytest.mark.parametrize("platform", DRIVERS)
def test_a_missing_driver_names_the_extra_to_install(platform):
    if importlib.util.find_spec(DRIVERS[platform]):
        pytest.skip(f"the {platform} extra is installed")
    warehouse = WarehousePolicy(platform=platform, url=f"{platform}://127.0.0.1/shop")
    assert f"headwater[{platform}]" in probe_of(warehouse, "shop.main.orders").failure


def extra(module):
    return pytest.importorskip(module, reason=f"{module} comes with an extra that is not installed")


def private_key(encryption):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def connect_arguments(warehouse, base=None):
    """What the driver would be called with."""
    engine = engine_for(address_of(warehouse, base), 30)
    seen = {}

    @event.listens_for(engine, "do_connect")
    def stop(dialect, record, positional, named):
        seen.update(named)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        engine.raw_connection()
    return seen


def test_snowflake_gets_a_key_pair_a_time_limit_and_a_tag(tmp_path, monkeypatch):
    extra("snowflake.sqlalchemy")
    (tmp_path / "key.p8").write_bytes(private_key(serialization.BestAvailableEncryption(b"open sesame")))
    monkeypatch.setenv("KEY_PASSPHRASE", "open sesame")
    warehouse = WarehousePolicy(
        platform="snowflake",
        url="snowflake://reader@account/shop?warehouse=small&role=reader",
        private_key_file="key.p8",
        private_key_passphrase="${KEY_PASSPHRASE}",
    )
    settings = extra("snowflake.connector.connection_config").ConnectionConfig
    config = settings.from_kwargs(**connect_arguments(warehouse, tmp_path))
    assert (config.authenticator, config.private_key_password) == ("SNOWFLAKE_JWT", "open sesame")
    assert config.private_key_file == str(tmp_path / "key.p8")
    assert config.session_parameters.items() >= {("QUERY_TAG", "headwater"), ("STATEMENT_TIMEOUT_IN_SECONDS", 30)}


def test_redshift_gets_only_arguments_that_its_driver_takes():
    extra("sqlalchemy_redshift")
    arguments = connect_arguments(WarehousePolicy(platform="redshift", url="redshift://me:pw@127.0.0.1:5439/shop"))
    bound = inspect.signature(extra("redshift_connector").connect).bind(**arguments).arguments
    assert (bound["application_name"], bound["sslmode"], bound["user"]) == ("headwater", "verify-full", "me")


def test_bigquery_takes_its_credentials_from_the_url(tmp_path):
    extra("sqlalchemy_bigquery")
    account = {
        "type": "service_account",
        "client_email": "reader@example.com",
        "token_uri": "http://127.0.0.1/token",
        "private_key": private_key(serialization.NoEncryption()).decode(),
    }
    (tmp_path / "key.json").write_text(json.dumps(account))
    warehouse = WarehousePolicy(platform="bigquery", url=f"bigquery://shop?credentials_path={tmp_path}/key.json")
    assert connect_arguments(warehouse)["client"].project == "shop"

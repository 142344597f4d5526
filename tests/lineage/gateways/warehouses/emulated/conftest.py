"""Snowflake and BigQuery through their real drivers, against emulators on loopback."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from lineage.gateways.warehouses import engines
from lineage.gateways.warehouses.address import address_of
from lineage.gateways.warehouses.policy import WarehousePolicy
from tests.lineage.gateways.warehouses.emulated.stores import BigQuery, Snowflake

ENVIRONMENT = os.environ.get("HEADWATER_TEST_WAREHOUSES")


@contextlib.contextmanager
def emulator(script, driver):
    """Gives its port."""
    if not ENVIRONMENT:
        pytest.skip("HEADWATER_TEST_WAREHOUSES does not name an environment with fakesnow and zetasql")
    pytest.importorskip(driver, reason=f"{driver} comes with an extra that is not installed")
    command = [Path(ENVIRONMENT, "bin", "python"), "-I", Path(__file__).with_name(script)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())


@pytest.fixture(scope="session")
def snowflake_port():
    # Otherwise the driver would ask the clouds' metadata addresses where it runs.
    assert os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] == "true"
    with emulator("snowflake_server.py", "snowflake.sqlalchemy") as port:
        yield port


@pytest.fixture(scope="session")
def bigquery_url():
    with emulator("bigquery_server.py", "sqlalchemy_bigquery") as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def snowflake(snowflake_port, monkeypatch):
    # The driver takes a protocol only among its connect arguments, never from a URL.
    local = {"host": "127.0.0.1", "port": snowflake_port, "account": "fakesnow", "protocol": "http"}
    arguments = engines._connect_arguments
    monkeypatch.setattr(engines, "_connect_arguments", lambda *given: arguments(*given) | local)
    policy = WarehousePolicy(platform="snowflake", url=f"snowflake://reader:snow@127.0.0.1:{snowflake_port}/shop")
    pool = engines.Pool(address_of(policy, None), 60)
    with contextlib.closing(pool), contextlib.closing(pool.connect()) as connection:
        store = Snowflake(policy, connection, f"http://127.0.0.1:{snowflake_port}")
        yield store
        store.run("DROP SCHEMA IF EXISTS shop.sales CASCADE")


@pytest.fixture
def bigquery(bigquery_url, monkeypatch):
    nobody = pytest.importorskip("google.auth.credentials").AnonymousCredentials()
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery_url)
    # Looking for a login would ask Google's metadata address.
    monkeypatch.setattr("google.auth.default", lambda **_: (nobody, "shop"))
    return BigQuery(bigquery_url)


@pytest.fixture(params=["snowflake", "bigquery"])
def hosted(request):
    return request.getfixturevalue(request.param)

import uuid

import psycopg
import pytest

from tests.investigation.shop import Shop
from tests.warehouses.conftest import duck, lite  # noqa: F401
from tests.warehouses.stores import Store


@pytest.fixture(scope="session")
def database_url(postgres_server):
    """A database of its own, as the warehouse tests may have made theirs in the same server."""
    server = postgres_server.url.rpartition("/")[0]
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE investigated")
        connection.execute("ALTER DATABASE investigated SET timezone TO 'America/Los_Angeles'")
    return f"{server}/investigated"


@pytest.fixture
def postgres(database_url):
    schema = f"s{uuid.uuid4().hex}"

    def connect():
        return psycopg.connect(database_url, autocommit=True, options=f"-c search_path={schema}")

    store = Store("postgres", database_url, f"investigated.{schema}", connect)
    store.run(f"CREATE SCHEMA {schema}")
    yield store
    store.run(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def make_shop(request, catalog):
    """`make_shop("postgres", per_day=400)`. Nothing is built or published yet."""
    shops = []

    def make(store="duck", **size):
        shops.append(Shop(request.getfixturevalue(store), catalog, **size))
        return shops[-1]

    yield make
    for shop in shops:
        shop.scratch.close()


@pytest.fixture
def shop(make_shop):
    return make_shop()

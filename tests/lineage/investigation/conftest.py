import pytest

from tests.lineage.investigation.shop import Shop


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

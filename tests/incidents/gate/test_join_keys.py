"""The model `geo` reads only the feature `country`, whose table is keyed by `id`."""

import pytest

from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.incidents.gate.conftest import RAW

pytestmark = pytest.mark.slow


def key_by(shop, name, source=None, *, described=True):
    key = f"urn:li:mlPrimaryKey:(shop,{name})"

    def describe(estate):
        if described:
            estate.add(key, "mlPrimaryKeyProperties", {"sources": [source or shop.mart]})
        stored = {"mlFeatures": list(shop.features.values()), "mlPrimaryKeys": [key]}
        estate.add("urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,shop)", "mlFeatureTableProperties", stored)

    shop.change(describe)
    return key


def test_whatever_breaks_a_key_s_column_reaches_the_model(shop):
    key = key_by(shop, "id")
    shop.change(lambda estate: estate.profile(shop.mart, now() - HOUR, 1000, {"id": {"nullProportion": 0.0}}))
    shop.accept(shop.geo)
    shop.drop("amount")
    assert shop.found(shop.geo) == ("clear", [])

    shop.drop("id")
    [finding] = shop.check(shop.geo)["findings"]
    assert (finding["kind"], finding["action"]) == ("column_dropped", "block")
    assert finding["path"] == [*shop.tables, key, shop.features["country"], shop.geo]
    shop.change(lambda estate: estate.schema(shop.raw, RAW | {"id": "text"}))
    assert shop.found(shop.geo) == ("block", [("type_changed", shop.raw, "id")])
    shop.drop("note")
    shop.change(lambda estate: estate.profile(shop.mart, now(), 1000, {"id": {"nullProportion": 0.4}}))
    assert shop.found(shop.geo) == ("warn", [("null_rate", shop.mart, "id")])


@pytest.mark.parametrize(
    ("name", "dropped"),
    [("driver_id", ["driver_id"]), ("driver", ["driver_id"]), ("chauffeur", ["driver_id", "name"])],
)
def test_a_key_reads_its_column_or_else_its_whole_source(shop, name, dropped):
    columns = {"driver_id": "int4", "name": "text", "city": "text"}
    drivers = shop.change(lambda estate: estate.table("shop.drivers", platform="postgres", columns=columns))
    key_by(shop, name, drivers)
    shop.accept(shop.geo)
    shop.change(lambda estate: estate.schema(drivers, {"city": "text"}))
    assert shop.found(shop.geo) == ("block", [("column_dropped", drivers, column) for column in dropped])


def test_a_baseline_without_keys_still_serves(shop):
    shop.accept(shop.geo)
    key_by(shop, "id")
    assert shop.found(shop.geo) == ("clear", [])
    shop.drop("id")
    assert shop.found(shop.geo) == ("block", [("column_dropped", shop.raw, "id")])


def test_another_key_warns_and_one_that_is_not_in_datahub_is_a_gap(shop):
    key_by(shop, "id")
    shop.accept(shop.geo)
    unknown = key_by(shop, "session", described=False)
    result = shop.check(shop.geo)
    assert [(one["kind"], one["asset"]) for one in result["findings"]] == [
        ("lineage_changed", shop.features["country"])
    ]
    assert unknown in [gap["asset"] for gap in result["coverage"]["gaps"]]

from datetime import timedelta

import pytest

from evaluation.estate.records import Estate, dataset_urn
from incidents.alerts.services import receiving, storms
from tests.fixtures.desk import now

SALES, FACTS, STAGED = (
    dataset_urn(f"shop.{name}") for name in ("marts.daily_sales", "marts.fct_orders", "staging.stg_orders")
)


@pytest.fixture
def send(desk):
    """Posts an alert, and gives a function that reads it as it is now."""

    def send(asset, *, work=True, sender=None, **body):
        response = (sender or desk.service).post("alerts/", asset=asset, **body)
        assert response.status_code == 201, response.content
        if work:
            desk.work()
        return lambda: desk.service.get(f"alerts/{response.json()['id']}/").json()

    return send


@pytest.fixture
def demo_catalog(desk):
    return desk.load_demo()


@pytest.fixture
def storm(monkeypatch):
    """Every alert but the first is only stored."""
    monkeypatch.setattr(storms, "STORM_THRESHOLD", 1)
    monkeypatch.setattr(storms, "BURST_WINDOW", timedelta(0))
    monkeypatch.setattr(receiving, "STORM_CACHE_SECONDS", 0)


def listed(desk, **query):
    return desk.responder.get("incidents/", **query).json()["results"][::-1]


def describe(desk, build):
    estate = Estate(now())
    made = build(estate)
    desk.catalog.load_records(estate.records)
    return made

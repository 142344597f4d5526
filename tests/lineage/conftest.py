"""Gateway tests run on the sandbox, or on a real DataHub when HEADWATER_TEST_DATAHUB_URL names one."""

import os
import secrets
import time

import pytest

from evaluation.estate.emitting import emit
from evaluation.estate.records import Estate
from lineage.diagnosis.engine import diagnose
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.snapshots.upstream import read_upstream
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.desk import now

REAL_URL = os.environ.get("HEADWATER_TEST_DATAHUB_URL", "")
# A real server indexes what it is sent some seconds later.
INDEXING_SECONDS = 15


class Site:
    """Names start with `db`, which differs in each test, since a real server keeps what earlier ones sent."""

    def __init__(self, settings):
        self.settings, self.now = settings, now()
        self.db = f"hwtest{secrets.token_hex(4)}"
        self.estate = Estate(self.now)
        self.catalog = Catalog(settings)

    def publish(self):
        emit(self.estate.records, self.settings.url, self.settings.token)
        self.estate.records.clear()
        time.sleep(INDEXING_SECONDS if self.settings.url == REAL_URL else 0)

    def resolve(self, given):
        return resolve(self.catalog, given)

    def snapshot(self, given, at=None):
        return read_upstream(self.catalog, self.resolve(given).urn, at=at or now())

    def diagnose(self, given, column=None, at=None, policy=None):
        return diagnose(self.snapshot(given, at), policy or DiagnosisPolicy(), column)


@pytest.fixture
def sandbox_site(catalog):
    """For tests that load files or cause faults, which a real server does not allow."""
    site = Site(CatalogSettings(catalog.url))
    with site.catalog:
        yield site


@pytest.fixture
def site(request):
    if not REAL_URL:
        yield request.getfixturevalue("sandbox_site")
        return
    site = Site(CatalogSettings(REAL_URL, os.environ.get("HEADWATER_TEST_DATAHUB_TOKEN", "")))
    with site.catalog:
        yield site

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.decisions import approve
from tests.approvals.doubles import World, make_plan


@pytest.fixture(autouse=True)
def long_delays(settings):
    """So that a lease or a backoff ends only when a test ends it."""
    settings.HEADWATER_LEASE = settings.HEADWATER_RETRY_DELAY = timedelta(minutes=5)


@pytest.fixture
def world(db):
    return World()


@pytest.fixture
def approver(make_actor):
    return make_actor("catalog-approver")


@pytest.fixture
def approved(approver):
    def make(*targets, **fields):
        plan = make_plan(*targets, **fields)
        return approve(approver, plan.pk, plan.digest)

    return make


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the process's clock, which plans, tokens and lockouts go by. Leases go by the database's."""

    def skip(**duration):
        now = timezone.now
        for name in ("django.utils.timezone.now", "axes.handlers.proxy.now"):
            monkeypatch.setattr(name, lambda: now() + timedelta(**duration))

    return skip

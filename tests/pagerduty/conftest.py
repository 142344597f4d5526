import pytest

from evaluation.doubles.pagerduty import PagerDuty
from tests.pagerduty.world import World


@pytest.fixture
def pagerduty(monkeypatch):
    with PagerDuty() as double:
        for name, value in double.environment.items():
            monkeypatch.setenv(name, value)
        yield double


@pytest.fixture
def world(desk, pagerduty, monkeypatch, tmp_path):
    return World(desk, pagerduty, monkeypatch, tmp_path)

import pytest

from tests.incidents.integrations.pagerduty.world import World


@pytest.fixture
def world(desk, pagerduty, monkeypatch, tmp_path):
    return World(desk, pagerduty, monkeypatch, tmp_path)

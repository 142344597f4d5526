import gzip
import json

import pytest
import yaml

from incidents.models import Alert


@pytest.fixture
def upload(desk):
    """Posts artifacts as the command does, and lets the workers read them."""

    def post(*, work=True, **artifacts):
        body = gzip.compress(json.dumps(artifacts).encode(), 1)
        response = desk.service.client.post("/hooks/dbt/", body, content_type="application/json")
        assert response.status_code == 202, response.content
        if work:
            desk.work()
        return response.json()

    return post


@pytest.fixture
def set_sources(desk, tmp_path):
    return lambda **sources: (tmp_path / "headwater.yaml").write_text(yaml.safe_dump({"routing": {"sources": sources}}))


def firing():
    return list(Alert.objects.filter(status="firing").order_by("pk"))

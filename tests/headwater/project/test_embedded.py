"""The embedded catalog is on a loopback port, which every user of the machine can reach."""

import pytest

from headwater.project.embedded import EmbeddedCatalog
from tests.fixtures.stack import Client


@pytest.mark.parametrize(("token", "status"), [(None, 401), ("a guess", 401), ("its own", 200)])
def test_it_answers_only_to_its_own_token(tmp_path, monkeypatch, token, status):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    catalog = EmbeddedCatalog(tmp_path)
    catalog.create()
    with catalog.for_reading() as url:
        client = Client(url, catalog.token if token == "its own" else token)
        response = client.post("/api/graphql", json={"query": "{ me { corpUser { urn } } }"})
    assert response.status_code == status
    assert catalog.token_file.stat().st_mode & 0o077 == 0

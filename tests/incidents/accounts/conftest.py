import json
import threading

import pytest

from approvals.oidc import provider as client
from approvals.oidc.settings import read_oidc_settings
from tests.incidents.accounts.provider import Provider

ROLES = {"on-call": ["responder"], "cn=leads,dc=example": ["catalog-approver", "viewer"], "platform": "admin"}


@pytest.fixture(scope="session")
def running_provider():
    provider = Provider()
    thread = threading.Thread(target=provider.server.serve_forever, args=[0.05])
    thread.start()
    yield provider
    provider.server.shutdown()
    thread.join()


@pytest.fixture
def configure(settings, monkeypatch):
    """`configure(ONLY="true")` sets HEADWATER_OIDC_ONLY, as a restart would."""

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"HEADWATER_OIDC_{name}", value)
        settings.HEADWATER_OIDC = read_oidc_settings()
        client._cached_discovery.cache_clear()

    return configure


@pytest.fixture
def provider(db, running_provider, configure):
    running_provider.behave()
    identity = running_provider.client["client_id"]
    secret = running_provider.client["client_secret"]
    configure(ISSUER=running_provider.url, CLIENT_ID=identity, CLIENT_SECRET=secret, ROLES=json.dumps(ROLES))
    return running_provider

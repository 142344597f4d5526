"""The product's settings, pointed at the throwaway servers of tests/fixtures/services.py."""

import os
from unittest import mock

from headwater.local.broker import broker_url
from headwater.local.postgres import DATABASE, postgres_url
from tests.fixtures.environment import BROKER_PORT, PASSWORD, POSTGRES_PORT, isolate

# pytest-django loads this module before conftest.py.
isolate()

TEST_ENVIRONMENT = {
    "DATABASE_URL": postgres_url(POSTGRES_PORT.number, PASSWORD),
    "REDIS_URL": broker_url(BROKER_PORT.number, PASSWORD),
    "HEADWATER_SECRET_KEY": "a-secret-key-for-tests-only-0123456789-abcdefghijklmnop",
    "HEADWATER_AUDIT_KEY": "an-audit-key-for-tests-only-0123456789-abcdefghijklmnop",
}

with mock.patch.dict(os.environ, TEST_ENVIRONMENT):
    from headwater.settings import *  # noqa: F403
    from headwater.settings import DATABASES

# The server is ours alone, and under this name a subprocess with TEST_ENVIRONMENT sees what the test commits.
DATABASES["default"]["TEST"] = {"NAME": DATABASE}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

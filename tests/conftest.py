import gc

import pytest

from headwater.environment import OBJECTS_BETWEEN_COLLECTIONS
from tests.fixtures.environment import isolate

isolate()
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)

pytest_plugins = [
    "tests.fixtures.services",
    "tests.fixtures.stores",
    "tests.fixtures.stack",
    "tests.fixtures.catalog",
    "tests.fixtures.people",
    "tests.fixtures.desk",
    "tests.fixtures.pagerduty",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `--dist loadgroup`: one process starts the demo, and each file's tests share their fixtures."""
    for item in items:
        file = item.module.__name__
        item.add_marker(pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else file))

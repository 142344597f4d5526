import shutil

import pytest

from evaluation.demo.seeding import furnish
from tests.fixtures.desk import now


@pytest.fixture(scope="session")
def founded():
    """The demo's nights are counted from this hour, so its files and its catalog must agree on it."""
    return now()


@pytest.fixture(scope="session")
def furnished(tmp_path_factory, founded):
    """Making the registry takes seconds."""
    folder = tmp_path_factory.mktemp("furnished")
    furnish(folder, founded)
    return folder


@pytest.fixture
def home(furnished, tmp_path):
    return shutil.copytree(furnished, tmp_path / "home")

import shutil

import pytest

from evaluation.demo.seeding import create_files
from tests.fixtures.desk import now


@pytest.fixture(scope="session")
def founded():
    """The demo's nights are counted from this hour, so its files and its catalog must agree on it."""
    return now()


@pytest.fixture(scope="session")
def first_home(tmp_path_factory, founded):
    """Making the registry takes seconds."""
    folder = tmp_path_factory.mktemp("first_home")
    create_files(folder, founded)
    return folder


@pytest.fixture
def home(first_home, tmp_path):
    return shutil.copytree(first_home, tmp_path / "home")

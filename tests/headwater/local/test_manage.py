import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from headwater.local.home import Home
from headwater.local.ports import Port
from tests.fixtures.environment import ROOT
from tests.fixtures.stack import headwater, user_environment

pytestmark = pytest.mark.slow

SHOW_DATABASE = "from django.conf import settings as s; print(s.DATABASES['default']['PORT'], s.HEADWATER_AUDIT_KEY)"


def test_a_stopped_home_is_started_for_each_command_in_turn(tmp_path):
    def manage(*arguments):
        result = headwater("manage", *arguments, XDG_DATA_HOME=str(tmp_path))
        assert result.returncode == 0, result.stderr
        return result.stdout

    manage("migrate")
    with ThreadPoolExecutor() as pool:
        listings = list(pool.map(manage, ["showmigrations"] * 2))

    assert all("[X]" in listing and "[ ]" not in listing for listing in listings)
    assert not (tmp_path / "headwater/up/postgres/postmaster.pid").exists()


def test_database_url_wins_and_missing_keys_come_from_the_home(tmp_path, service_environment):
    keys = Home(tmp_path).keys_for("up")
    url = service_environment["DATABASE_URL"]

    result = headwater("manage", "--home", tmp_path, "shell", "-v0", "-c", SHOW_DATABASE, DATABASE_URL=url)

    assert result.stdout.split() == [str(urlsplit(url).port), keys.audit_key], result.stderr


def test_a_mistyped_home_is_an_error_and_is_not_created(tmp_path):
    result = headwater("manage", "showmigrations", "--home", tmp_path / "typo")

    assert (result.returncode, "There is no database in" in result.stderr) == (2, True)
    assert not (tmp_path / "typo").exists()


def test_an_unreachable_database_is_a_one_line_error(tmp_path):
    closed = Port()

    url = f"postgresql://127.0.0.1:{closed.number}/headwater"
    result = headwater("manage", "showmigrations", "--home", tmp_path, DATABASE_URL=url)

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Cannot reach the database" in result.stderr


@pytest.mark.parametrize("arguments", [["makemigrations", "--check", "--dry-run"], ["migrate", "--help"]])
def test_manage_py_works_in_a_fresh_clone(tmp_path, arguments):
    environment = user_environment(XDG_DATA_HOME=str(tmp_path))

    result = subprocess.run([sys.executable, ROOT / "manage.py", *arguments], env=environment, capture_output=True)

    assert result.returncode == 0, result.stdout + result.stderr
    assert list(tmp_path.iterdir()) == []

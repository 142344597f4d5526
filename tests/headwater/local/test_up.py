import re
import signal
import socket

import pytest

from headwater.cli.home import home_environment
from headwater.local.home import Home
from headwater.local.ports import Port
from tests.fixtures.stack import Client, Stack, headwater, survivors, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def nowhere():
    """A port of ours on which nothing answers."""
    port = Port()
    yield port
    port.release()


def refusal(result):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert result.stderr.startswith("Error: "), result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_up_runs_without_its_catalog_and_restarts_what_crashes(tmp_path, nowhere):
    (tmp_path / ".env").write_text(f"DATAHUB_GMS_URL={nowhere.url}\nDATAHUB_WRITE_TOKEN=can-write\n")
    with Stack("up", tmp_path / "home", cwd=tmp_path) as up:
        site = Client(up.url)
        assert "Warning: DataHub does not answer" in up.output
        assert re.search(re.escape(up.url) + r"/\S{20,}", up.output), "no link for the first admin"

        # Read from the guards, since Celery may overwrite its own. A blank value is what keeps .env from applying.
        tokens = {name: each.parent().environ().get("DATAHUB_WRITE_TOKEN") for name, each in up.services().items()}
        assert tokens == {
            **dict.fromkeys(["worker-write", "worker-recovery"], "can-write"),
            **dict.fromkeys(["worker-read", "worker-messages", "beat", "web"], ""),
            **dict.fromkeys(["postgres", "broker"]),
        }
        assert "DATAHUB_WRITE_TOKEN" not in home_environment(up.home)

        crashed = {name: up.services()[name] for name in ("postgres", "broker", "worker-write")}
        for service in crashed.values():
            service.kill()
        wait_for(lambda: all(up.services().get(name, old) != old for name, old in crashed.items()), "the restarts")
        wait_for(lambda: site.get("/readyz").ok, "the site to recover")
        assert "postgres ended with code 137; restarting in 1 s" in up.output

        family = up.processes()
        assert up.stop(signal.SIGINT) == 0
        assert survivors(family) == []
    assert home_environment(up.home) == {}


def test_up_starts_no_server_that_has_a_url(tmp_path, service_environment, nowhere):
    urls = {name: service_environment[name] for name in ("DATABASE_URL", "REDIS_URL", "HEADWATER_AUDIT_KEY")}
    with Stack("up", tmp_path / "home", cwd=tmp_path, DATAHUB_GMS_URL=nowhere.url, **urls) as up:
        assert not {"postgres", "broker"} & set(up.services())
        assert urls.items() <= home_environment(up.home).items()
        assert up.stop() == 0


@pytest.mark.parametrize("url", ["", "localhost:8080", "http://[", "http://host:port"])
def test_up_needs_the_address_of_a_catalog(tmp_path, url):
    message = refusal(headwater("up", "--home", tmp_path / "home", cwd=tmp_path, DATAHUB_GMS_URL=url))

    assert "DATAHUB_GMS_URL" in message
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("command", ["up", "demo"])
def test_a_taken_port_is_a_one_line_error(tmp_path, nowhere, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = headwater(command, "--home", tmp_path, "--port", port, DATAHUB_GMS_URL=nowhere.url)

    assert refusal(result) == f"Error: Port {port} is taken. Stop what is using it, or choose another port.\n"


@pytest.mark.parametrize(("owner", "other"), [("up", "demo"), ("demo", "up")])
def test_real_and_demo_data_never_share_a_home(tmp_path, nowhere, owner, other):
    Home(tmp_path).keys_for(owner)

    result = headwater(other, "--port", 0, HEADWATER_HOME=str(tmp_path), DATAHUB_GMS_URL=nowhere.url)

    assert f"belongs to `headwater {owner}`" in refusal(result)
    assert not (tmp_path / "postgres").exists()


@pytest.mark.parametrize("command", ["up", "demo"])
def test_a_bad_policy_stops_the_start_before_any_server(tmp_path, nowhere, command):
    (tmp_path / "policy.yaml").write_text("aprovals: {}\n")
    settings = {"HEADWATER_CONFIG": "policy.yaml", "DATAHUB_GMS_URL": nowhere.url}

    result = headwater(command, "--home", "home", "--port", 0, cwd=tmp_path, **settings)

    assert "aprovals" in refusal(result)
    assert not (tmp_path / "home" / "postgres").exists()


@pytest.mark.parametrize(("name", "scheme"), [("DATABASE_URL", "postgresql"), ("REDIS_URL", "redis")])
def test_a_server_that_does_not_answer_is_named_without_its_password(tmp_path, nowhere, name, scheme):
    settings = {name: f"{scheme}://me:hunter2@127.0.0.1:{nowhere.number}/0", "DATAHUB_GMS_URL": nowhere.url}

    message = refusal(headwater("up", "--home", tmp_path, "--port", 0, **settings))

    assert name in message
    assert "hunter2" not in message


def test_lost_keys_are_not_replaced(tmp_path, nowhere):
    (tmp_path / "postgres").mkdir()

    assert "keys.json is missing" in refusal(headwater("up", "--home", tmp_path, DATAHUB_GMS_URL=nowhere.url))
    assert not (tmp_path / "keys.json").exists()

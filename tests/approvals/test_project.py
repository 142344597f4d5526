import os
import subprocess
import sys
import time

import pytest
from django.apps import apps
from django.db import connection
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from approvals.models import User
from headwater.local.ports import Port
from headwater.monitoring import readiness
from headwater.variables import BadSetting, count, database, public_url, seconds
from headwater.workers import QUEUES, Heartbeat
from incidents.models import Cursor
from incidents.tasks.sweep import sweep

SHOW_SETTINGS = """from headwater.settings import *
print(ALLOWED_HOSTS, CSRF_TRUSTED_ORIGINS, SESSION_COOKIE_SECURE, repr(SECRET_KEY + HEADWATER_AUDIT_KEY))"""


def python(*arguments, environment):
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.django_db
def test_there_is_no_django_admin_even_for_a_superuser(client):
    client.force_login(User.objects.create_superuser("root"), "django.contrib.auth.backends.ModelBackend")
    assert not apps.is_installed("django.contrib.admin")
    assert client.get("/admin/approvals/plan/").status_code == 404


@pytest.mark.django_db
def test_readiness_notices_a_dead_worker_and_the_broker_and_liveness_does_not(client, settings, broker, monkeypatch):
    sweep()
    monkeypatch.setattr(readiness, "STARTED", time.monotonic() - 3600)
    Heartbeat(QUEUES)()
    ready = {"status": "ok", "database": "ok", "broker": "ok", "sweep": "ok", "workers": dict.fromkeys(QUEUES, "ok")}
    strict = client.get("/readyz?strict")
    assert strict.status_code == 200
    assert strict.json().items() >= ready.items()
    [mark] = broker.keys("*worker:write")
    assert 0 < broker.ttl(mark) <= 30
    broker.delete(mark)
    response = client.get("/readyz")
    assert (response.status_code, response.json()["status"]) == (200, "degraded")
    assert response.json()["workers"]["write"] == "missing"
    assert client.get("/readyz?strict").status_code == 503
    port = Port()
    settings.CELERY_BROKER_URL = f"redis://127.0.0.1:{port.number}"
    response = client.get("/readyz")
    assert (response.status_code, response.json()["broker"]) == (503, "unavailable")
    assert client.get("/healthz").status_code == 200


@pytest.mark.django_db
def test_readiness_says_when_no_sweep_completes(client, monkeypatch):
    # A cursor that no release wrote makes the last step fail.
    Cursor.objects.update_or_create({"value": {"entry": "unreadable"}}, name="news")
    with pytest.raises(ValueError, match="unreadable"):
        sweep()
    monkeypatch.setattr(readiness, "STARTED", time.monotonic() - 3600)
    response = client.get("/readyz")
    assert (response.status_code, response.json()["status"], response.json()["sweep"]) == (200, "degraded", "stalled")


@pytest.mark.django_db(transaction=True)
def test_readiness_notices_the_database(client, monkeypatch):
    port = Port()
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "PORT", port.number)
    response = client.get("/readyz")
    assert (response.status_code, response.json()["database"]) == (503, "unavailable")


def test_settings_import_without_keys_and_follow_the_public_address():
    done = python("-c", SHOW_SETTINGS, environment={**os.environ, "HEADWATER_URL": "https://Desk.example:8443/"})
    hosts = ["desk.example", "localhost", "127.0.0.1", "[::1]"]
    assert done.stdout.strip() == f"{hosts} ['https://desk.example:8443'] True ''"


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    ["-m headwater.wsgi", "-m celery -A headwater.celery worker", "-m celery -A headwater.celery beat"],
)
@pytest.mark.parametrize("key", ["HEADWATER_SECRET_KEY", "HEADWATER_AUDIT_KEY"])
def test_a_server_refuses_to_start_without_its_keys(service_environment, arguments, key, tmp_path, monkeypatch):
    # Beat creates its schedule file in the working directory.
    monkeypatch.chdir(tmp_path)
    done = python(*arguments.split(), environment={**service_environment, key: ""})
    assert done.returncode == 2
    assert f"Error: set {key}" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("read", "default", "text"),
    [
        *[(count, 1, text) for text in ("0", "-1", "ten", "1.5")],
        *[(seconds, 1, text) for text in ("0", "nan", "1e99", "5s")],
        *[(public_url, "", text) for text in ("desk.example", "http://a/b", "http://a:port", "http://u:p@a")],
        *[(lambda name, _: database(name), "", text) for text in ("sqlite:///a.db", "db", "postgres://u:p#@a/b")],
    ],
)
def test_a_bad_variable_is_named(monkeypatch, read, default, text):
    monkeypatch.setenv("HEADWATER_EXAMPLE", text)
    with pytest.raises(BadSetting, match="HEADWATER_EXAMPLE must"):
        read("HEADWATER_EXAMPLE", default)


def test_a_silent_database_host_is_given_up_on_unless_the_address_says_otherwise(monkeypatch):
    monkeypatch.setenv("HEADWATER_EXAMPLE", "postgresql://u:p@a/b?keepalives_idle=99")
    options = database("HEADWATER_EXAMPLE")["OPTIONS"]
    # This parses them as libpq does, and raises for a name that it does not know.
    understood = conninfo_to_dict(make_conninfo(**options))
    assert (understood["tcp_user_timeout"], understood["keepalives_idle"]) == ("30000", "99")

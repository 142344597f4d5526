"""Bodies without a Content-Length, on the real web server."""

import gzip
import hmac
import http.client
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest

from headwater.local.ports import Port
from headwater.local.process import Service
from incidents.alerts.intake.large_json import unpack
from incidents.models import Alert, Delivery
from tests.fixtures.services import running
from tests.fixtures.stack import wait_for

pytestmark = pytest.mark.slow

BODY_LIMIT = 2000
ARTIFACT_LIMIT = 10_000
SECRET = "signing-secret"
CSRF = "c" * 32
FAILED_RUN = {
    "eventType": "FAIL",
    "eventTime": "2026-01-05T06:00:00Z",
    "run": {"runId": "0190e0c2-7b1a-7000-8000-000000000001"},
    "job": {"namespace": "spark", "name": "load_orders"},
}


@pytest.fixture
def post(service_environment, make_user, make_token, tmp_path):
    port = Port()
    granian = str(Path(sys.executable).with_name("granian"))
    arguments = (granian, "--interface", "wsgi", "--host", "127.0.0.1", "--port", str(port.release()))
    environment = service_environment | {
        "HEADWATER_MAX_BODY_BYTES": str(BODY_LIMIT),
        "HEADWATER_MAX_ARTIFACT_BYTES": str(ARTIFACT_LIMIT),
        "PAGERDUTY_WEBHOOK_SECRET": SECRET,
    }
    service = Service(
        name="web",
        arguments=(*arguments, "headwater.wsgi:application"),
        environment=environment,
        directory=tmp_path,
        grace_seconds=0,
    )
    login = {"Authorization": f"Bearer {make_token(make_user('responder'))}"}

    def post(path, body, headers=None):
        # In one write, so that all is sent before a refusal can end the connection.
        pieces = [body[at : at + 100] for at in range(0, len(body), 100)]
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
        with closing(http.client.HTTPConnection("127.0.0.1", port.number, timeout=60)) as site:
            site.request("POST", path, chunks, {"Transfer-Encoding": "chunked", **login, **(headers or {})})
            return site.getresponse().status

    def is_listening():
        try:
            return post("/healthz", b"")
        except ConnectionError:
            return False

    with running(service, tmp_path):
        wait_for(is_listening, "the web server")
        yield post


def padded(document, size):
    """The padding comes first, so that a body which lost its end is not valid."""
    return json.dumps(document).encode().rjust(size)


def signature(body):
    return hmac.new(SECRET.encode(), body, "sha256").hexdigest()


def test_every_kind_of_route_reads_a_chunked_body_up_to_its_own_limit(post):
    # As OpenLineage's Java client sends it with `compression: gzip`.
    zipped = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    assert post("/api/v1/lineage", gzip.compress(padded(FAILED_RUN, BODY_LIMIT)), zipped) == 201
    assert post("/api/v1/lineage", gzip.compress(padded(FAILED_RUN, BODY_LIMIT + 1)), zipped) == 413
    assert post("/api/v1/lineage", b"") == 400

    artifacts = padded({"run_results": {}}, ARTIFACT_LIMIT)
    assert post("/hooks/dbt/", artifacts) == 202
    assert unpack(bytes(Delivery.objects.latest("pk").body)) == artifacts
    assert post("/hooks/dbt/", artifacts + b" ") == 413
    assert post("/hooks/dbt/", artifacts, {"Authorization": ""}) == 401

    alert = padded({"asset": "shop.raw.orders"}, BODY_LIMIT)
    assert post("/api/v1/alerts/", alert) == 201
    assert Alert.objects.count() == 1

    assert post("/hooks/pagerduty/", alert, {"X-PagerDuty-Signature": f"v1={signature(alert)}"}) == 202

    assert post("/hooks/slack/commands/", b"ssl_check=1") == 200

    page = {"Cookie": f"csrftoken={CSRF}", "Content-Type": "application/x-www-form-urlencoded"}
    assert post("/login/", f"csrfmiddlewaretoken={CSRF}".encode(), page) != 403

    stored = Delivery.objects.count()
    for path in ("/api/v1/lineage", "/api/v1/alerts/", "/hooks/pagerduty/", "/hooks/slack/commands/", "/login/"):
        assert post(path, alert + b" ", page) == 413, path
        assert post(path, alert * 3, page) == 413, path
    upload = page | {"Content-Type": "multipart/form-data; boundary=b"}
    for path in ("/login/", "/evaluation/"):
        assert post(path, alert * 3, upload) == 413, path
    assert (Delivery.objects.count(), Alert.objects.count()) == (stored, 1)

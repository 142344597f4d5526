import secrets

import pytest

from tests.end_to_end.pipelines_on_postgres.faults import run_soundly
from tests.end_to_end.pipelines_on_postgres.pipeline import Pipeline
from tests.fixtures.stack import headwater


@pytest.fixture
def pipeline(live_server, desk, postgres_server, tmp_path):
    """After its last good build. The catalog has not seen it yet."""
    pipeline = Pipeline(tmp_path, postgres_server.url, f"outfitter_{secrets.token_hex(3)}", desk.catalog.url)
    run_soundly(pipeline)
    desk.approver = desk.api("catalog-approver", "code-approver")
    return pipeline


@pytest.fixture
def send_dbt(live_server, desk, pipeline, make_token):
    """Runs `headwater send dbt` on the last build, and gives the incidents that there are then."""
    token = make_token()

    def send():
        sent = headwater("send", "dbt", pipeline.artifacts, HEADWATER_URL=live_server.url, HEADWATER_TOKEN=token)
        assert sent.returncode == 0, sent.stderr
        desk.work()
        listed = desk.responder.get("incidents/").json()["results"]
        return [desk.incident(incident) for incident in listed if incident["state"] != "merged"]

    return send

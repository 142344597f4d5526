"""From `headwater init` to a diagnosis and a recall with no DataHub and no file written by hand, and on to DataHub."""

import json
import os
import secrets

import pytest
from psycopg.conninfo import conninfo_to_dict

from headwater.project.embedded import EmbeddedCatalog
from tests.end_to_end.pipelines_on_postgres import faults
from tests.end_to_end.pipelines_on_postgres.pipeline import DBT, Pipeline
from tests.fixtures.stack import Client, Stack, headwater

pytestmark = pytest.mark.slow


class Shell:
    """In the project's folder, with the variables that its profile reads."""

    def __init__(self, pipeline, server_url):
        server = conninfo_to_dict(server_url)
        self.folder = pipeline.clone
        self.home = pipeline.folder / "home"
        self.settings = {
            "WAREHOUSE_PORT": server["port"],
            "WAREHOUSE_DATABASE": pipeline.database,
            "WAREHOUSE_USER": server["user"],
            "WAREHOUSE_PASSWORD": server["password"],
            **dict.fromkeys(("DATAHUB_GMS_URL", "HEADWATER_URL", "HEADWATER_TOKEN", "HEADWATER_CONFIG"), ""),
        }

    def run(self, *arguments, code=0):
        done = headwater(*arguments, cwd=self.folder, **self.settings)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def up(self, **settings):
        return Stack("up", self.home, cwd=self.folder, **(self.settings | settings))


def held(incident):
    return {hold["asset"] for hold in (incident["recall"] or {}).get("holds", ()) if hold["state"] == "active"}


def set_up_and_diagnose(postgres_server, catalog, tmp_path):
    pipeline = Pipeline(tmp_path, postgres_server.url, f"outfitter_{secrets.token_hex(3)}", catalog.url)
    pipeline.create()
    faults.cents_for_dollars(pipeline)
    (pipeline.clone / "datahub").mkdir()
    (pipeline.clone / "datahub/postgres.yml").write_text("ours")
    shell = Shell(pipeline, postgres_server.url)
    assert "Set DATAHUB_GMS_URL" in shell.run("impact", "raw.payments", code=2).stderr

    # Before the first build, so that the types of the models are not known yet.
    assert "Kept datahub/postgres.yml" in shell.run("init", "--dbt", DBT).stdout

    assert (pipeline.clone / "datahub/postgres.yml").read_text() == "ours"
    assert ".headwater" not in pipeline.git("status", "--porcelain")
    assert "${WAREHOUSE_PASSWORD}" in (pipeline.clone / "headwater.yaml").read_text()

    (pipeline.clone / "models/marts/takings.sql").write_text("select amount as taken from {{ ref('fct_payments') }}")
    assert pipeline.build() == ["at_most_daily_payments_250000__collected"]
    assert "no alerts were sent" in shell.run("send", "dbt", "target").stdout

    # The new model shows that the catalog was refreshed, and its renamed column that it has column lineage.
    reached = shell.run("impact", "raw.payments", "--column", "amount").stdout
    assert "takings dataset (taken)" in " ".join(reached.split())
    diagnosis = json.loads(shell.run("diagnose", "daily_payments", "--column", "collected", "--json", code=1).stdout)
    causes = [(cause["asset"], cause["kind"], cause["column"]) for cause in diagnosis["causes"]]
    assert causes == [(pipeline.urn("raw.payments"), "distribution", "amount")]
    return pipeline, shell


def test_a_dbt_project_is_diagnosed_with_no_datahub(postgres_server, catalog, tmp_path):
    set_up_and_diagnose(postgres_server, catalog, tmp_path)


@pytest.mark.skipif(not os.environ.get("HEADWATER_TEST_MOVE"), reason="takes two minutes; set HEADWATER_TEST_MOVE=1")
def test_incidents_and_holds_are_kept_on_moving_to_datahub(postgres_server, catalog, tmp_path):
    pipeline, shell = set_up_and_diagnose(postgres_server, catalog, tmp_path)
    mart = pipeline.urn("analytics.daily_payments")
    with shell.up() as up:
        token = up.run("manage", "token", "create", "pipelines").stdout.strip()
        site = Client(up.url, token)
        opened = site.post("incidents/", json={"asset": "daily_payments", "column": "collected"}).json()
        path = f"incidents/{opened['id']}/"
        site.poll(path, "diagnosed")
        assert site.post(f"{path}recall/", json={}).ok
        holds = held(site.poll(path, lambda incident: mart in held(incident)))
        # It reads the catalog that `up` serves, whose state file is locked.
        shell.run("impact", "raw.payments")
        assert Client(EmbeddedCatalog(shell.folder).running_url).post("/api/graphql", json={}).status_code == 401

    pipeline.ingest()
    with shell.up(DATAHUB_GMS_URL=catalog.url) as up:
        assert "catalog" not in up.services()
        assert held(Client(up.url, token).get(path).json()) >= holds
        check = headwater("check", "daily_payments", "--json", HEADWATER_URL=up.url, HEADWATER_TOKEN=token)
        assert (check.returncode, mart in check.stdout) == (1, True), check.stdout

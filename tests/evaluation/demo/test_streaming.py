import os

import duckdb
import pytest
from click.testing import CliRunner

from evaluation.demo import streaming
from evaluation.demo.calendar import Calendar
from evaluation.demo.playbacks import RAW
from evaluation.demo.seeding import SeedState, ingest
from evaluation.estate.records import dataset_urn
from headwater.cli.running import demo_change
from headwater.local.home import Home
from lineage.core.times import DAY
from lineage.gate.policy import GatePolicy
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.gate.checking import Gatekeeper
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.desk import now
from tests.fixtures.stack import headwater

pytestmark = pytest.mark.slow


class NoHolds(Memory):
    def holds(self, assets):
        return ()


@pytest.fixture
def change(home, monkeypatch):
    """Runs the command, which clears settings from this process's environment."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return lambda name: CliRunner().invoke(demo_change.command, [name, "--home", str(home)])


def raw_table(home):
    with duckdb.connect(home / streaming.WAREHOUSE) as database:
        return database.execute(f"SELECT * FROM {RAW} ORDER BY 1").fetchall()


def test_a_drop_blocks_one_model_a_shift_warns_both_and_a_restart_undoes_neither(home, catalog, change):
    folder = Home(home)
    days = 0
    models = ingest(home, now(), catalog.url)["models"]
    with folder.claim(), Catalog(CatalogSettings(catalog.url)) as reader:
        folder.keys_for("demo")
        folder.announce({"DATAHUB_GMS_URL": catalog.url})
        keeper = Gatekeeper(Investigator(reader, DiagnosisPolicy(), memory=NoHolds()), GatePolicy())
        baselines = {urn: keeper.baseline(keeper.find(urn), at=now(), previous=None)[0] for urn in models.values()}

        def check():
            at = now() + days * DAY + 1000
            return [
                keeper.check(keeper.find(urn), baseline, at=at, exemptions=())[2] for urn, baseline in baselines.items()
            ]

        def verdicts():
            return [result.verdict for result in check()]

        assert change("drop-column").exit_code == 0
        churn, upgrade = check()
        (finding,) = churn.findings
        assert (churn.verdict, upgrade.verdict, len(raw_table(home)[0])) == ("block", "clear", 5)
        assert (finding.asset, finding.column) == (dataset_urn(RAW, "duckdb"), "buffering_seconds")
        assert (len(finding.path), finding.changed_by) == (6, streaming.AUTHOR)
        assert 0 < upgrade.coverage.profiled < upgrade.coverage.columns

        assert change("restore").exit_code == 0
        assert verdicts() == ["clear", "clear"]
        assert change("shift-mean").exit_code == 0
        assert verdicts() == ["warn", "warn"]
        assert change("drop-column").exit_code == 0

        days = 9
        first_id = raw_table(home)[0][0]
        streaming.create_files(home, Calendar(SeedState.read(home, now()).founded, now() + days * DAY))
        ingest(home, now() + days * DAY, catalog.url)
        assert verdicts() == ["block", "warn"]
        assert raw_table(home)[0][0] > first_id


@pytest.mark.parametrize(("kind", "running", "said"), [("up", True, "only a demo"), ("demo", False, "No demo is")])
def test_nothing_but_a_running_demo_is_changed(home, catalog, change, monkeypatch, kind, running, said):
    folder = Home(home)
    before = raw_table(home)
    monkeypatch.setenv("DATAHUB_GMS_URL", catalog.url)
    with folder.claim():
        folder.keys_for(kind)
        if running:
            folder.announce({"DATAHUB_GMS_URL": catalog.url})
        refusal = change("drop-column").exception

    assert said in str(refusal)
    assert (catalog.writes, raw_table(home)) == ([], before)


def test_a_change_that_could_not_be_ingested_is_rolled_back(home):
    before = raw_table(home)

    with pytest.raises(ConnectionError), streaming.changing(home, "drop-column", now()):
        raise ConnectionError

    assert raw_table(home) == before


def test_the_command_says_when_no_demo_has_run(tmp_path):
    done = headwater("demo-change", "restore", "--home", str(tmp_path))

    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "No demo is running" in done.stderr

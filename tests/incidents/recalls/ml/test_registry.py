"""Reading a real MLflow. Its subprocess takes two seconds, so what it runs is also called directly."""

import shlex
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from lineage.core.registry import HeldModel
from lineage.gateways.registry.health import examine
from lineage.gateways.registry.policy import RegistryPolicy
from lineage.gateways.registry.reader import Question, Replacing, read_models
from lineage.gateways.registry.settings import client_environment, redacted
from lineage.proof.versions import ModelVersions
from tests.fixtures.desk import NOBODY_HOME
from tests.incidents.recalls.ml.world import LAST_GOOD, MODEL, ONSET, model

pytestmark = pytest.mark.slow


@pytest.fixture
def reading():
    from lineage.gateways.registry import reading

    return reading


def test_each_model_is_found_or_explained_and_the_store_is_untouched(registry, monkeypatch):
    monkeypatch.chdir(registry.path.parent)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{registry.path.name}")
    before = registry.path.read_bytes()
    ours = model("churn-v3")
    unknown = model("fraud-v1")
    unnumbered = model("churn_3")
    foreign = [model("churn-v3", "sagemaker"), model("churn-v3", env="DEV")]
    policy = RegistryPolicy(separator="-v", env="prod")
    found, unread = read_models([ours, unknown, unnumbered, *foreign], policy, served=["churn:2"])

    assert list(found) == [ours]
    churn = found[ours].registered
    assert (found[ours].number, churn.aliases) == (3, {"champion": 3})
    assert [each.run and each.run.started for each in churn.versions.values()] == [None, LAST_GOOD - 5000, ONSET + 1000]
    assert "no registered model 'fraud'" in str(unread[unknown])
    assert "recovery.registry.separator" in str(unread[unnumbered])
    assert all("MLflow cannot speak for it" in str(unread[urn]) for urn in foreign)
    assert registry.path.read_bytes() == before
    assert list(registry.path.parent.iterdir()) == [registry.path]

    standing = ModelVersions(urn=ours, held=found[ours], last_good=LAST_GOOD, onset=ONSET, inputs_clean_since=None)
    command = shlex.split(standing.of_alias("champion", 0).reproduce)
    assert "version=3" in subprocess.check_output([sys.executable, *command[1:]], text=True)


def test_versions_are_paged_and_names_are_only_text(registry, reading, monkeypatch):
    monkeypatch.setattr(reading, "PAGE", 2)
    names = ['it\'s "odd" \\', "it_s _odd_ _", "x' OR name != '", "100% café"]
    for name in names:
        registry.client.create_registered_model(name)
        registry.train(ONSET, name=name)
    registry.register("a run elsewhere", names[1])
    models = reading.answer(registry.client, Question(dict.fromkeys([*names, "churn"], frozenset([1, 2])))).models
    assert [len(each.versions) for each in models.values()] == [1, 2, 1, 1, 3]
    assert models[names[1]].versions[2].run is None


def test_the_target_is_the_last_trained_not_the_last_registered(registry, reading):
    registry.register(registry.client.get_model_version("churn", "1").run_id)
    registry.train(LAST_GOOD - 3000, "FAILED")
    registry.train(LAST_GOOD + 5000)

    def target(last_good):
        question = Question({"churn": frozenset([3])}, Replacing(held=3, last_good=last_good, onset=ONSET))
        held = HeldModel(reading.answer(registry.client, question).models["churn"], 3)
        found = ModelVersions(urn=MODEL, held=held, last_good=last_good, onset=ONSET, inputs_clean_since=None)
        return getattr(found.rollback_target(), "number", None)

    assert [target(at) for at in (LAST_GOOD, None, ONSET, LAST_GOOD - 9000)] == [2, None, 6, None]


def test_a_database_is_never_created_or_migrated(tmp_path, monkeypatch):
    path = tmp_path / "data" / "mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
    assert "does not exist" in examine().detail
    assert not path.parent.exists()
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE notes (body)")
    before = path.read_bytes()
    checkup = examine()
    assert (checkup.status, "never creates or migrates" in checkup.detail) == ("problem", True)
    assert path.read_bytes() == before


def test_a_server_that_is_down_is_a_reason_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", NOBODY_HOME.url.replace("//", "//ml:hunter%402@"))
    checkup = examine()
    assert (checkup.status, checkup.detail) == ("down", "MLflow is not available: the connection was refused.")
    assert redacted("at http://ml:hunter%402@host/api,\n  with hunter@2") == "at http://host/api, with ***"


def test_a_server_that_hangs_is_given_up_on(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        _, unread = read_models([MODEL], RegistryPolicy(timeout=timedelta(seconds=0.5)))
    assert "did not answer within 0.5 s" in str(unread[MODEL])


@pytest.mark.parametrize(
    "uri", ["./mlruns", "postgresql://ml:hunter2@localhost/mlflow", "http://", "http://[", "http://h:x"]
)
def test_other_addresses_are_refused_without_being_quoted(uri, monkeypatch):
    assert examine() is None
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert (
        examine().detail == "MLFLOW_TRACKING_URI must be an address that starts with http://, https:// or sqlite:///."
    )


def test_the_client_gets_only_mlflows_own_secrets(monkeypatch):
    for name in ("MLFLOW_TRACKING_TOKEN", "DATAHUB_GMS_TOKEN", "GITHUB_TOKEN", "DATABASE_URL"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", NOBODY_HOME.url)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    environment = client_environment(5)
    assert [name for name, value in environment.items() if value == "secret"] == ["MLFLOW_TRACKING_TOKEN"]
    assert environment["MLFLOW_DISABLE_TELEMETRY"] == "true"

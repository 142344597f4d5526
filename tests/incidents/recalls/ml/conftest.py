"""A real MLflow store, and a recall that holds one of its models."""

import shutil

import pytest

from evaluation.estate.records import Estate
from incidents.models import Incident, Recall
from lineage.core.times import moment
from tests.fixtures.desk import now
from tests.incidents.recalls.ml.world import DEPLOYMENT, LAST_GOOD, MODEL, ONSET, Registry, hold


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Versions 1 and 2 of `churn` are clean. Version 3 is not, and is the champion."""
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    registry = Registry(path)
    registry.client.create_registered_model("churn")
    for started in (LAST_GOOD - 9000, LAST_GOOD - 5000, ONSET + 1000):
        registry.train(started)
    registry.point("champion", 3)
    return path


@pytest.fixture
def registry(store, tmp_path, monkeypatch):
    registry = Registry(shutil.copy(store, tmp_path / "our mlflow.db"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.uri)
    return registry


@pytest.fixture
def recall(desk):
    """Holds MODEL and DEPLOYMENT. The user `desk.responder` opened its incident."""
    estate = Estate(now())
    estate.model("churn_3", [], [estate.deployment("churn-api")])
    desk.catalog.load_records(estate.records)
    incident = Incident.objects.get(pk=desk.diagnosed(MODEL)["id"])
    recall = Recall.objects.create(
        incident=incident,
        started_by="system",
        diagnosis=incident.diagnosis,
        onset=moment(ONSET),
        last_good=moment(LAST_GOOD),
    )
    hold(recall, MODEL)
    hold(recall, DEPLOYMENT, parents=[MODEL])
    return recall

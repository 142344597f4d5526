"""The model of the `revenue` scenario: its versions in a real MLflow registry, and as DataHub shows them."""

import json
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from evaluation.demo.ledger import Fit
from evaluation.demo.paths import sqlite_url
from evaluation.estate.records import Estate
from lineage.core.times import MINUTE

NAME = "revenue_forecast"
ALIAS = "champion"
DESCRIPTION = "Each region's revenue next month, from that of the last three."
METHOD = "least squares"
TRAINING_TIME = 4 * MINUTE


class Version(msgspec.Struct, frozen=True):
    started: int
    fit: Fit

    @property
    def registered(self) -> int:
        return self.started + TRAINING_TIME


def describe(estate: Estate, versions: Sequence[Version], feature: str, deployment: str) -> list[str]:
    """Returns the URNs of the group and its versions. Only the latest is linked to the feature and the deployment."""
    group = f"urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,{NAME},PROD)"
    properties = {"description": DESCRIPTION, "customProperties": {}, "version": {"versionTag": str(len(versions))}}
    estate.add(group, "mlModelGroupProperties", {**properties, "created": {"time": versions[0].registered}})
    urns = [group]
    for number, version in enumerate(versions, 1):
        is_latest = number == len(versions)
        urn = estate.model(
            f"{NAME}_{number}",
            [feature] if is_latest else [],
            [deployment] if is_latest else [],
            groups=[group],
            created={"time": version.registered},
            hyperParams=[{"name": "method", "value": METHOD}],
            trainingMetrics=[{"name": "rmse", "value": str(version.fit.rmse)}],
        )
        urns.append(urn)
    return urns


def create_registry(store: Path, versions: Sequence[Version]) -> None:
    """The file appears whole or not at all. The alias is on the last version."""
    # MLflow takes over a second to import, and only a first start needs it.
    from mlflow import MlflowClient

    draft = store.with_suffix(".new")
    artifacts = store.with_name("artifacts")
    shutil.rmtree(store.parent, ignore_errors=True)
    store.parent.mkdir()
    client = MlflowClient(sqlite_url(draft), sqlite_url(draft))
    experiment = client.create_experiment(NAME, artifacts.as_uri())
    client.create_registered_model(NAME, description=DESCRIPTION)
    for version in versions:
        run = client.create_run(experiment, start_time=version.started).info
        client.log_param(run.run_id, "method", METHOD)
        client.log_metric(run.run_id, "rmse", version.fit.rmse, timestamp=version.registered)
        client.log_text(run.run_id, json.dumps(msgspec.to_builtins(version.fit)), "model/coefficients.json")
        client.set_terminated(run.run_id, "FINISHED", end_time=version.registered)
        client.create_model_version(NAME, f"{run.artifact_uri}/model", run.run_id)
    client.set_registered_model_alias(NAME, ALIAS, str(len(versions)))
    # MLflow lets a run be dated, but not a version.
    with closing(sqlite3.connect(draft)) as database, database:
        database.executemany(
            "UPDATE model_versions SET creation_time = :at, last_updated_time = :at WHERE version = :number",
            [{"at": version.registered, "number": number} for number, version in enumerate(versions, 1)],
        )
        database.execute("UPDATE registered_models SET creation_time = ?", [versions[0].registered])
    draft.replace(store)

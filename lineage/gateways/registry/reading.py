"""The subprocess that reads registered models. `reader` starts it."""

import re
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from msgspec.structs import replace

from lineage.core.registry import RegisteredModel, TrainingRun, Version
from lineage.gateways.registry.client import explain, is_missing, serve
from lineage.gateways.registry.reader import Answer, Question, Replacing
from lineage.gateways.registry.settings import RegistryUnavailable

PAGE = 200


def answer(client: MlflowClient, question: Question) -> Answer:
    models = {}
    refused = {}
    for name, wanted in question.models.items():
        try:
            models[name] = _read_model(client, name, wanted, question.replacing)
        except MlflowException as error:
            if isinstance(failure := explain(error), RegistryUnavailable):
                raise
            unknown = (
                f"MLflow has no registered model {name!r}. Check recovery.registry.separator, or ask for a waiver."
            )
            refused[name] = unknown if is_missing(error) else str(failure)
    if not question.models:
        client.search_registered_models(max_results=1)
    return Answer(models, refused)


def _read_model(
    client: MlflowClient, name: str, wanted: frozenset[int], replacing: Replacing | None
) -> RegisteredModel:
    aliases = {alias: int(number) for alias, number in client.get_registered_model(name).aliases.items()}
    versions = {version.number: version for version in _list_versions(client, name)}
    in_use = RegisteredModel(name, versions, aliases).versions_in_use()
    for number in versions.keys() & {*wanted, *in_use}:
        versions[number] = _with_run(client, versions[number])
    if replacing:
        _add_rollback_runs(client, versions, replacing)
    return RegisteredModel(name, versions, aliases)


def _add_rollback_runs(client: MlflowClient, versions: dict[int, Version], replacing: Replacing) -> None:
    """Adds runs to `versions` in place, newest first, until the latest candidate for a rollback is certain."""
    latest_training = 0
    for listed in sorted(versions.values(), key=lambda version: version.created, reverse=True):
        # A run starts before its version is registered, so none of the older versions was trained later.
        if listed.created < latest_training and not replacing.every_run:
            return
        version = _with_run(client, listed)
        versions[version.number] = version
        if version.can_replace(replacing.held, last_good=replacing.last_good, onset=replacing.onset):
            latest_training = max(latest_training, version.trained_from)


def _list_versions(client: MlflowClient, name: str) -> Iterator[Version]:
    # MLflow's filters have no escapes, so a character that could end the string becomes a wildcard.
    pattern = re.sub(r"""['"\\]""", "_", name)
    condition = f"name {'=' if pattern == name else 'LIKE'} '{pattern}'"
    token = None
    while True:
        # Pages are offsets, and the default order shifts whenever a version is edited.
        page = client.search_model_versions(condition, PAGE, order_by=["version_number ASC"], page_token=token)
        for version in page:
            if version.name == name:
                yield Version(
                    number=int(version.version),
                    created=version.creation_timestamp,
                    status=version.status or "",
                    stage=version.current_stage or "",
                    run_id=version.run_id or "",
                )
        if not (token := page.token):
            return


def _with_run(client: MlflowClient, version: Version) -> Version:
    if version.run or not version.run_id:
        return version
    try:
        info = client.get_run(version.run_id).info
    except MlflowException as error:
        # The id is whatever its registrant gave, which may be a run of another server, or no id at all.
        if is_missing(error) or error.error_code == "INVALID_PARAMETER_VALUE":
            return version
        raise
    return replace(version, run=TrainingRun(info.run_id, info.status, info.start_time or None, info.end_time or None))


if __name__ == "__main__":
    serve(Question, answer, read_only=True)

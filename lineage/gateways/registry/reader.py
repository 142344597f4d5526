"""Finding DataHub's models in MLflow."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from lineage.core.errors import InvalidInput, LineageError
from lineage.core.registry import HeldModel, RegisteredModel, reported_version
from lineage.gateways.registry.policy import RegistryPolicy
from lineage.gateways.registry.process import call
from lineage.gateways.registry.settings import RegistryError

READER_MODULE = "lineage.gateways.registry.reading"


class Replacing(Struct, frozen=True, kw_only=True):
    """Asks also for the runs that it takes to choose a rollback's target."""

    held: int
    last_good: int | None
    onset: int
    # Another recall may rule out the latest candidate, so the runs of the earlier ones are needed too.
    every_run: bool = False


class Question(Struct, frozen=True):
    # By registered model, the versions whose runs matter besides those in use. Each run costs a request.
    models: Mapping[str, frozenset[int]]
    replacing: Replacing | None = None


class Answer(Struct, frozen=True):
    models: Mapping[str, RegisteredModel]
    refused: Mapping[str, str]


def read_models(
    urns: Sequence[str], policy: RegistryPolicy, *, served: Sequence[str] = (), replacing: Replacing | None = None
) -> tuple[dict[str, HeldModel], dict[str, LineageError]]:
    """By URN, those that were found and why the rest were not. `served` is what deployments have reported."""
    located: dict[str, tuple[str, int]] = {}
    unread: dict[str, LineageError] = {}
    wanted: dict[str, frozenset[int]] = {}
    for urn in urns:
        try:
            name, number = policy.locate(urn)
        except InvalidInput as error:
            unread[urn] = error
            continue
        located[urn] = (name, number)
        reported = (reported_version(text, urn, name, policy.separator) for text in served)
        wanted[name] = wanted.get(name, frozenset()).union([number], filter(None, reported))
    if not wanted:
        return {}, unread
    try:
        answer = call(READER_MODULE, Question(wanted, replacing), Answer, policy.timeout)
    except LineageError as error:
        return {}, unread | dict.fromkeys(located, error)
    models = {}
    for urn, (name, number) in located.items():
        if name in answer.models:
            models[urn] = HeldModel(answer.models[name], number)
        else:
            unread[urn] = RegistryError(answer.refused[name])
    return models, unread

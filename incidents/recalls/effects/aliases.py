"""Moving an alias in MLflow, and reading it back."""

from datetime import timedelta
from functools import partial
from typing import TypeVar

from django.utils import timezone

from approvals.handlers import Handler, Result
from approvals.models import Effect
from approvals.work import TransientError
from incidents.core.effects.context import SendContext
from incidents.recalls.plans.rollback import MoveAlias
from lineage.gateways.registry.process import call
from lineage.gateways.registry.reader import READER_MODULE, Answer, Question
from lineage.gateways.registry.settings import RegistryError, RegistryUnavailable

T = TypeVar("T")
WRITER = "incidents.recalls.effects.alias_writer"


def move_alias_handler(context: SendContext) -> Handler:
    timeout = context.policy.recovery.registry.timeout
    return Handler(
        send=partial(_send, timeout), read_back=partial(_read_back, timeout), timeout=2 * timeout, linger=timeout
    )


def _send(timeout: timedelta, effect: Effect) -> Result | None:
    # An alias that is already there is not skipped, because only an effect that is read back counts as a rollback.
    written = _call(WRITER, MoveAlias.of(effect), bool, timeout)
    return None if written else {"note": "The alias was already on that version."}


def _read_back(timeout: timedelta, effect: Effect) -> Result | bool:
    move = MoveAlias.of(effect)
    answer = _call(READER_MODULE, Question({move.model: frozenset()}), Answer, timeout)
    if move.model in answer.refused:
        raise RegistryError(answer.refused[move.model])
    model = answer.models[move.model]
    version = model.versions.get(move.version)
    if model.aliases.get(move.alias) != move.version or version is None or version.created != move.created:
        return False
    # MLflow keeps no history of aliases, so this is the only record of when it moved.
    return {"read_back_at": timezone.now().isoformat(timespec="milliseconds")}


def _call(module: str, question: object, answer: type[T], timeout: timedelta) -> T:
    try:
        return call(module, question, answer, timeout)
    except RegistryUnavailable as error:
        raise TransientError(str(error)) from error

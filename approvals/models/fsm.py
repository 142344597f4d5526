"""django-fsm with types, and with a working `refresh_from_db`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import django_fsm
from django.db import models

Method = TypeVar("Method", bound=Callable[..., None])


def transition(source: str | Sequence[str], target: str) -> Callable[[Method], Method]:
    sources = [source] if isinstance(source, str) else list(source)
    return cast(Callable[[Method], Method], django_fsm.transition("state", sources, target))


class StateMachine(models.Model):
    """For a model with a protected FSMField named `state`."""

    class Meta:
        abstract = True

    def refresh_from_db(
        self, using: str | None = None, fields: Iterable[str] | None = None, from_queryset: Any = None
    ) -> None:
        # django-fsm refuses to overwrite a protected state, even with the database's. Once dropped, the state counts
        # as deferred, and Django reloads a deferred field only when it is named.
        if fields is None:
            self.__dict__.pop("_prefetched_objects_cache", None)
            fields = [field.attname for field in self._meta.concrete_fields]
        fields = list(fields)
        if "state" in fields:
            self.__dict__.pop("state", None)
        super().refresh_from_db(using, fields, from_queryset)

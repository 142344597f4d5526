"""The facts that every log line of a request or a task carries, such as its id."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

_facts: ContextVar[Mapping[str, object]] = ContextVar("log_facts", default=MappingProxyType({}))


@contextmanager
def about(**facts: object) -> Iterator[None]:
    token = _facts.set({**_facts.get(), **{name: value for name, value in facts.items() if value is not None}})
    try:
        yield
    finally:
        _facts.reset(token)


def facts() -> Mapping[str, object]:
    return _facts.get()

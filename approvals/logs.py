"""The facts that every log line of a request or a task carries, such as its id."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

_facts: ContextVar[Mapping[str, object]] = ContextVar("log_facts", default=MappingProxyType({}))


@contextmanager
def about(**facts: object) -> Iterator[None]:
    """Adds the facts that are not None to each log line of the block."""
    added = {name: value for name, value in facts.items() if value is not None}
    token = _facts.set({**_facts.get(), **added})
    try:
        yield
    finally:
        _facts.reset(token)


def facts() -> Mapping[str, object]:
    return _facts.get()

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from django.db import models

from lineage.core.titles import is_keyed_by_id, title_of
from lineage.core.urns import names


class AssetTitle(models.Model):
    """The title that a BI asset had when it was last read, so that pages and messages need not ask DataHub."""

    urn = models.TextField(primary_key=True)
    title = models.TextField()

    def __str__(self) -> str:
        return self.title


_read_all: ContextVar[Callable[[], dict[str, str]] | None] = ContextVar("read_all_titles", default=None)


@contextmanager
def titles_read_once() -> Iterator[None]:
    """For a page, which names assets one by one: the first that needs a title reads them all."""
    token = _read_all.set(cache(lambda: dict(AssetTitle.objects.values_list("urn", "title"))))
    try:
        yield
    finally:
        _read_all.reset(token)


def stored_titles(urns: Iterable[str]) -> dict[str, str]:
    """Makes no query unless one of them can have a title."""
    keyed_by_id = [urn for urn in urns if is_keyed_by_id(urn)]
    if not keyed_by_id:
        return {}
    if read_all := _read_all.get():
        titles = read_all()
        return {urn: titles[urn] for urn in keyed_by_id if urn in titles}
    return dict(AssetTitle.objects.filter(urn__in=keyed_by_id).values_list("urn", "title"))


def display_name(urn: str) -> str:
    return title_of(urn, stored_titles([urn]))


def display_names(urns: Sequence[str], most: int = 3) -> str:
    return names(urns, most, titles=stored_titles(urns[:most]))

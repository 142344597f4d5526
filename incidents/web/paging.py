"""Paging by id, so that a page costs the same however deep it is, and new rows do not shift it."""

import re
from typing import Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from msgspec import Struct

from approvals.errors import Invalid
from incidents.web import ID

Row = TypeVar("Row", bound=Model)


class Page(Struct, Generic[Row], frozen=True):
    rows: list[Row]
    # Query strings; empty where there is no such page.
    previous: str = ""
    next: str = ""


def paginate(
    request: HttpRequest, rows: QuerySet[Row], size: int, *, name: str = "", oldest_first: bool = False
) -> Page[Row]:
    """`name` tells apart the parameters of several lists on one page."""
    after = f"{name}after"
    before = f"{name}before"
    backwards = bool(request.GET.get(before))
    mark = request.GET.get(before if backwards else after, "")
    if mark and not re.fullmatch(ID, mark):
        raise Invalid(f"“{before if backwards else after}” must be a row's number. Use the links below the list.")
    ascending = oldest_first != backwards
    if mark:
        rows = rows.filter(**{"pk__gt" if ascending else "pk__lt": int(mark)})
    found = list(rows.order_by("pk" if ascending else "-pk")[: size + 1])
    more = len(found) > size
    shown = found[:size][:: -1 if backwards else 1]

    def link(**position: object) -> str:
        query = request.GET.copy()
        for parameter in (after, before):
            query.pop(parameter, None)
        query.update({parameter: str(value) for parameter, value in position.items()})
        return f"?{query.urlencode()}"

    if not shown:
        return Page([], link() if mark else "")
    has_previous, has_next = (more, True) if backwards else (bool(mark), more)
    return Page(
        shown, link(**{before: shown[0].pk}) if has_previous else "", link(**{after: shown[-1].pk}) if has_next else ""
    )


def numbered(request: HttpRequest, rows: QuerySet[Row], size: int) -> Page[Row]:
    """For rows in another order than that of their ids."""
    mark = request.GET.get("page") or "1"
    if not re.fullmatch("[1-9][0-9]{0,8}", mark):
        raise Invalid("“page” must be a page's number. Use the links below the list.")
    number = int(mark)
    found = list(rows[(number - 1) * size : number * size + 1])

    def link(to: int) -> str:
        query = request.GET.copy()
        query["page"] = str(to)
        return f"?{query.urlencode()}"

    previous = link(number - 1 if found else 1) if number > 1 else ""
    return Page(found[:size], previous, link(number + 1) if len(found) > size else "")

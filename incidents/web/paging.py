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
    cursor = _read_cursor(request, before if backwards else after)
    # One more than fits, to learn whether another page follows.
    fetched = list(_rows_from(rows, cursor, ascending=oldest_first != backwards)[: size + 1])
    has_more = len(fetched) > size
    shown = fetched[:size]

    def link(position: dict[str, str]) -> str:
        query = request.GET.copy()
        query.pop(after, None)
        query.pop(before, None)
        query.update(position)
        return f"?{query.urlencode()}"

    if not shown:
        return Page([], previous="" if cursor is None else link({}))
    if backwards:
        shown.reverse()
        has_previous = has_more
        has_next = True
    else:
        has_previous = cursor is not None
        has_next = has_more
    return Page(
        shown,
        previous=link({before: str(shown[0].pk)}) if has_previous else "",
        next=link({after: str(shown[-1].pk)}) if has_next else "",
    )


def _read_cursor(request: HttpRequest, parameter: str) -> int | None:
    text = request.GET.get(parameter, "")
    if not text:
        return None
    if not re.fullmatch(ID, text):
        raise Invalid(f"“{parameter}” must be a row's number. Use the links below the list.")
    return int(text)


def _rows_from(rows: QuerySet[Row], cursor: int | None, *, ascending: bool) -> QuerySet[Row]:
    """In order of id, starting just past the cursor."""
    if cursor is not None:
        rows = rows.filter(pk__gt=cursor) if ascending else rows.filter(pk__lt=cursor)
    return rows.order_by("pk" if ascending else "-pk")


def numbered(request: HttpRequest, rows: QuerySet[Row], size: int) -> Page[Row]:
    """Pages by number, for rows that are not sorted by id."""
    text = request.GET.get("page") or "1"
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise Invalid("“page” must be a page's number. Use the links below the list.")
    number = int(text)
    fetched = list(rows[(number - 1) * size : number * size + 1])

    def link(page_number: int) -> str:
        query = request.GET.copy()
        query["page"] = str(page_number)
        return f"?{query.urlencode()}"

    previous = link(number - 1 if fetched else 1) if number > 1 else ""
    return Page(fetched[:size], previous, link(number + 1) if len(fetched) > size else "")

"""Looking a row up by the id that someone gave."""

from typing import TypeVar

from django.db.models import Model, QuerySet

from approvals.errors import NotFound

Row = TypeVar("Row", bound=Model)


def get_or_not_found(rows: QuerySet[Row], pk: int | str, noun: str) -> Row:
    row = rows.filter(pk=pk).first()
    if row is None:
        raise NotFound(f"There is no {noun} {pk}.")
    return row

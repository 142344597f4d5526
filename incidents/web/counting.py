"""Counts that stop early, so that a page does not read all of history to put a number on it."""

from typing import Any

from django.db.models import QuerySet

MOST_COUNTED = 1000


class AtLeast(int):
    """There are more than this. It is formatted as `1,000+`."""

    def __format__(self, spec: str) -> str:
        return f"{int(self):{spec}}+"


def count_some(rows: QuerySet[Any]) -> int:
    count = rows.order_by().values("pk")[: MOST_COUNTED + 1].count()
    return AtLeast(MOST_COUNTED) if count > MOST_COUNTED else count


def add_up(counts: list[int]) -> int:
    if any(isinstance(count, AtLeast) for count in counts):
        return AtLeast(MOST_COUNTED)
    return sum(counts)

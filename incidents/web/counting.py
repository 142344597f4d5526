"""Counts that stop early, so that a page does not read all of history to put a number on it."""

from typing import Any

from django.db.models import QuerySet

MAX_COUNTED = 1000


class AtLeast(int):
    """There are more than this. It is formatted as `1,000+`."""

    def __format__(self, spec: str) -> str:
        return f"{int(self):{spec}}+"


def count_up_to_limit(rows: QuerySet[Any]) -> int:
    count = rows.order_by().values("pk")[: MAX_COUNTED + 1].count()
    return AtLeast(MAX_COUNTED) if count > MAX_COUNTED else count


def add_up(counts: list[int]) -> int:
    if any(isinstance(count, AtLeast) for count in counts):
        return AtLeast(MAX_COUNTED)
    return sum(counts)

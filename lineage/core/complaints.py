"""What a person says is wrong with a number. This is stored: add fields only with a default."""

from typing import Any, Literal

import msgspec

from lineage.core.observations import Value

Direction = Literal["low", "high"]


class Complaint(Value, frozen=True):
    """`since` and `until` are the first and last UTC day, both included, as 2026-03-01.

    `expected` is the column's total over those days. A complaint with no field set says only that something is wrong.
    """

    since: str | None = None
    until: str | None = None
    expected: float | None = None
    direction: Direction | None = None


def read_complaint(stored: dict[str, Any] | None) -> Complaint | None:
    return None if stored is None else msgspec.convert(stored, Complaint)


def complaint_as_json(complaint: Complaint | None) -> dict[str, Any] | None:
    return None if complaint is None else msgspec.structs.asdict(complaint)

"""What a person says is wrong with a number. This is stored: add fields only with a default."""

from typing import Literal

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

"""How wrong a held asset is, in the shape of the public JSON. This is stored: add fields only with a default."""

from typing import Literal

import msgspec

from lineage.core.times import iso

# What has not been measured may be wrong by any amount, so it ranks above what shows no difference.
UNKNOWN_WEIGHT = 0.0
NO_DIFFERENCE_WEIGHT = -1.0
# An asset that is ranked by its parent comes just after it.
INHERITED_WEIGHT_FACTOR = 1 - 1e-9


class Harm(msgspec.Struct, frozen=True, kw_only=True):
    """What the recall's causes did to one asset. It is a guide to what to repair first, and never proof."""

    state: Literal["wrong", "no_difference", "inherited", "unmeasured"]
    # Such as "revenue is 49% too high on 3 days."
    summary: str
    at: str
    # For `inherited`: the worst table that it is made from, which the fields below describe.
    parent: str | None = None
    # Such as "the total of revenue" or "the number of rows".
    measure: str | None = None
    column: str | None = None
    direction: Literal["high", "low"] | None = None
    # The gap as a share of `without`, so 0.49 for 49%. It is 1 if `without` is zero.
    share: float | None = None
    # The measure over `days`, as it is stored and without the fault.
    observed: float | None = None
    without: float | None = None
    # UTC days, or the first days of weeks or months. Empty if the figures are of the whole table.
    days: tuple[str, ...] = ()
    method: Literal["undone", "estimated"] | None = None
    reproduce: str = ""

    @property
    def weight(self) -> float:
        """Holds are ranked by this, the largest first."""
        if self.state == "no_difference":
            return NO_DIFFERENCE_WEIGHT
        if self.share is None:
            return UNKNOWN_WEIGHT
        return self.share * INHERITED_WEIGHT_FACTOR if self.state == "inherited" else self.share


def unmeasured(reason: str, at: int) -> Harm:
    """`reason` is one or more whole sentences."""
    return Harm(state="unmeasured", summary=f"Not measured. {reason}", at=iso(at))

"""A suspect is something that looks wrong, with a way to undo it in SQL so that its effect can be measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import msgspec

from lineage.core.definitions import Edit
from lineage.core.kinds import Kind
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.result import Finding
from lineage.investigation.series.days import Series

LATE_DATA_KINDS = (Kind.NOT_REBUILT, Kind.FRESHNESS, Kind.MISSING_ROWS)


class Strength(IntEnum):
    """How strongly the evidence says that a suspect is a fault, before its effect is measured."""

    # It may always have been so. It is blamed only if a complaint, or a model's older stored rows, confirm it.
    STANDING = 0
    # It changed, but that may be real business. It is blamed on the same terms, and otherwise leaves a doubt.
    ODD = 1
    # It is blamed if it has an effect.
    LIKELY = 2
    # No healthy table looks like this.
    PLAIN = 3


@dataclass(frozen=True)
class Undo:
    variant: Variant
    is_exact: bool = False
    # Missing rows cannot be put back. To estimate their effect, the variant repeats the fault this many days earlier.
    repeated_earlier: int | None = None
    # For such an estimate: how much of the repeated fault each bad day has, where that is not all of it.
    weights: Series = field(default_factory=dict)
    # The variant has the fault, and the baseline does not.
    is_reversed: bool = False
    # Another undo, to try if this one has no effect.
    otherwise: "Undo | None" = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Suspect:
    asset: str
    kind: Kind
    column: str | None = None
    days: Sequence[int] = ()
    finding: Finding
    # The figure that looks wrong, its usual value, and a query that shows it.
    observed: str
    expected: str
    reproduce: str
    strength: Strength
    undo: Undo | None
    # If a cause is proven in any of these assets, this suspect is only its consequence.
    yields_to: frozenset[str] = frozenset()
    # If it moves the number on its days by less than this share, the SQL is taken to handle it.
    least_effect: float = 0.0
    # What to say if it has no effect.
    if_harmless: str = ""
    edit: Edit | None = None
    # When it began, where a record says so more exactly than `days`.
    onset: int | None = None
    last_good: int | None = None
    # It was found by tracing a failed test. Any more specific finding upstream explains that test better.
    is_of_a_test: bool = False
    # Only the values of an amount are wrong, and no row is gained or lost.
    is_of_an_amount: bool = False

    def with_finding(self, **changes: Any) -> "Suspect":
        """A copy, with some fields of its finding changed."""
        return replace(self, finding=msgspec.structs.replace(self.finding, **changes))


@dataclass(frozen=True)
class Note:
    """An observation that is not a fault. It can explain a move of the number on `days`."""

    text: str
    days: Sequence[int] = ()
    # The sources themselves moved for a business reason, such as a holiday.
    is_business: bool = False
    # It can account only for a small move, as a new kind of order can.
    is_mild: bool = False

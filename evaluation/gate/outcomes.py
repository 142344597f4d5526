"""How the gate and the naive rule answered a case. These are stored: add fields only with a default."""

from msgspec import Struct

from evaluation.gate.planting import Expected

METHODS = {"headwater": "Headwater", "naive": "Any schema change"}


class Check(Struct, frozen=True):
    """The result of checking one model."""

    expected: Expected
    verdicts: dict[str, str]
    # The gate reported the planted finding, and blocked for nothing that the change left alone.
    located: bool
    found: str

    @property
    def is_right(self) -> bool:
        return self.verdicts["headwater"] == self.expected.verdict and self.located


class GateOutcome(Struct, frozen=True):
    number: int
    change: str
    # The model that the change was aimed at, then its neighbour.
    checks: tuple[Check, ...]

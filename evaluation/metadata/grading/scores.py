"""What the reports of the diagnosis and of the gate are both made of."""

from collections.abc import Iterable

from msgspec import Struct


class Share(Struct, frozen=True):
    count: int
    of: int

    @property
    def percent(self) -> float:
        return 100 * self.count / self.of

    def __str__(self) -> str:
        return f"{self.percent:.1f}% ({self.count:,}/{self.of:,})" if self.of else "-"


class Target(Struct, frozen=True):
    name: str
    measured: str
    # None when the run had no case to measure it on.
    met: bool | None


class Miss(Struct, frozen=True):
    number: int
    case: str
    planted: str
    found: str


def all_met(targets: Iterable[Target]) -> bool | None:
    results = {target.met for target in targets}
    return False if False in results else None if None in results else True

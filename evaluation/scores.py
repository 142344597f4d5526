"""The values that the reports of all four evaluations are made of."""

from collections.abc import Iterable

from msgspec import Struct


class Share(Struct, frozen=True):
    count: int
    of: int

    @classmethod
    def of_true(cls, values: Iterable[object]) -> "Share":
        """The share of the values that are true."""
        hits = [bool(value) for value in values]
        return cls(sum(hits), len(hits))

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


def never(name: str, share: Share) -> Target:
    """A target that is met if the share is zero."""
    return Target(name, str(share), share.count == 0 if share.of else None)


def all_met(targets: Iterable[Target]) -> bool | None:
    results = {target.met for target in targets}
    if False in results:
        return False
    return None if None in results else True

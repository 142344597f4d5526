"""Whether a column's new type still holds all that its old one did, judged in the platform's own dialect."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lineage.core.capacities import Capacity


@lru_cache(maxsize=4096)
def narrows(before: str, after: str, platform: str) -> bool:
    """A change to another family counts, since readers break on it. A type that we cannot read does not."""
    if before == after:
        return False
    old = _capacity(before, platform)
    new = _capacity(after, platform)
    if old is None or new is None:
        return False
    if old.family == new.family:
        return _narrows_within_family(old, new, platform)
    if (old.family, new.family) == ("exact", "float"):
        # Four bytes hold about seven digits.
        return new.size == 4 and old.size + old.fraction > 7
    return (old.family, new.family) not in (("date", "timestamp"), ("enum", "text"))


def _narrows_within_family(old: "Capacity", new: "Capacity", platform: str) -> bool:
    # Without a sign it holds no negative number, and twice as many positive ones.
    if old.unsigned != new.unsigned and (new.unsigned or new.size == old.size):
        return True
    if new.size < old.size or new.fraction < old.fraction:
        return True
    return any(narrows(before, after, platform) for before, after in zip(old.elements, new.elements, strict=False))


def is_readable(native: str, platform: str) -> bool:
    return _capacity(native, platform) is not None


def _capacity(native: str, platform: str) -> "Capacity | None":
    # It loads sqlglot, some 15 MB that most processes never need.
    from lineage.core.capacities import capacity_of

    return capacity_of(native, platform)

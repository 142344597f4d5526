"""What the proof engine is told about a recall, beside the Snapshot."""

import msgspec

from lineage.proof.result import Recheck


class Contamination(msgspec.Struct, frozen=True, kw_only=True):
    onset: int
    last_good: int | None
    # Whether values may be wrong, and whether rows may be missing. Both can be true.
    values: bool
    rows: bool

    @property
    def since(self) -> int:
        return self.onset if self.last_good is None else self.last_good


class Held(msgspec.Struct, frozen=True, kw_only=True):
    asset: str
    is_cause: bool = False
    # Those that carry the bad data; empty when any may.
    columns: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    checks: tuple[Recheck, ...] = ()
    released: bool = False
    # Of a released one; None if it was let go without anyone vouching for it.
    clean_since: int | None = None
    # It was cleared by proof that the contamination's return would undo.
    revocable: bool = False

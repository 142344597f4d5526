"""What clears an asset, in the shape of the public JSON. These are stored: add fields only with a default."""

from typing import Literal

import msgspec

from lineage.core.evidence import Evidence

Method = Literal["check", "recomputation", "rebuild", "parents", "rollback", "retraining", "predates", "serving"]


class Proof(msgspec.Struct, frozen=True, kw_only=True):
    method: Method
    summary: str
    evidence: tuple[Evidence, ...]
    # In milliseconds. Only what was made from the asset after this is clean.
    clean_since: int


class Unproven(msgspec.Struct, frozen=True):
    # What its owner must do, as a sentence.
    action: str


class Recheck(msgspec.Struct, frozen=True, kw_only=True):
    """A check that failed on the contamination."""

    key: str
    before: Evidence
    last_bad: int
    # Its latest result, once that is a pass; and when it first passed.
    after: Evidence | None = None
    passed_at: int | None = None
    # Whether a pass covers all the rows. A timestamp, a run or one day's metrics do not.
    conclusive: bool = False


class Rebuild(msgspec.Struct, frozen=True, kw_only=True):
    """A successful write of an asset by a recovery step. Times are in milliseconds."""

    asset: str
    started: int
    ended: int
    # Every row was made anew from the asset's parents as they then were. A restore is no such rebuild.
    full: bool
    evidence: Evidence
    # If a check passes afterwards, this write was the repair: it is a restore, or the check was run straight away.
    decisive: bool = False
    # It replaced the asset with only some of its rows, as `dbt build --empty` does, and so undid earlier rebuilds.
    partial: bool = False

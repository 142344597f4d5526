"""What the proof engine is told about a recall, beside the Snapshot."""

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.proof.result import Recheck


class Contamination(msgspec.Struct, frozen=True, kw_only=True):
    onset: int
    last_good: int | None
    # Whether values may be wrong, and whether rows may be missing. Both can be true.
    values: bool
    rows: bool
    # For a cause that most checks cannot see: the kinds of check that can. Only those can clear it, or its readers.
    seen_by: dict[str, frozenset[Kind]] = {}

    @property
    def since(self) -> int:
        return self.onset if self.last_good is None else self.last_good


class SecondLook(msgspec.Struct, frozen=True, kw_only=True):
    """How a cause that an investigation found stands when the investigation is repeated."""

    before: Evidence
    # From the cause down to the incident's asset.
    path: tuple[str, ...]
    # What it finds there now, if the fault is still there.
    found: str = ""
    # What its rows show is left of the fault, or was damaged by the repair.
    left: str = ""
    # It now has too many or too few rows. That affects every reader, whatever the first fault was.
    spoils_rows: bool = False
    # Why not finding it proves nothing, as a sentence. Empty if the asset was examined for it.
    obstacle: str = ""
    # Why the incident's symptom is not known to be over, as a sentence. Empty if it is.
    symptom: str = ""
    # If the fault is gone: the measurements of its rows that show it.
    evidence: tuple[Evidence, ...] = ()

    @property
    def fails(self) -> bool:
        return bool(self.found or self.left)


class Reinvestigation(msgspec.Struct, frozen=True, kw_only=True):
    """The investigation of the incident's asset, repeated."""

    asset: str
    # When the causes were found, and when it was repeated.
    first_at: int
    at: int
    causes: dict[str, SecondLook]

    @property
    def symptom(self) -> str:
        return next((look.symptom for look in self.causes.values() if look.symptom), "")


class Held(msgspec.Struct, frozen=True, kw_only=True):
    asset: str
    is_cause: bool = False
    # The columns that carry the bad data. Empty if any column may.
    columns: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    checks: tuple[Recheck, ...] = ()
    released: bool = False
    # Set for a released asset, unless it was released without anyone vouching for it.
    clean_since: int | None = None
    # It was cleared by proof that the contamination's return would undo.
    revocable: bool = False

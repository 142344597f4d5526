"""A difference from the baseline, before the policy has said what it means."""

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.times import iso
from lineage.gate.result import FindingKind


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    kind: FindingKind
    asset: str
    column: str | None = None
    certain: bool = True
    summary: str
    source: str
    observed: str
    expected: str
    reproduce: str
    # When DataHub first showed it, or else when it was looked at; and who wrote it there, if that is known.
    at: int
    actor: str = ""
    # Tells apart two differences of one kind in one place, so that exempting one does not exempt the other.
    identity: str = ""
    incident: int | None = None

    @property
    def evidence(self) -> Evidence:
        cited = self.source, self.column or "", self.observed, self.expected, self.reproduce
        return Evidence(self.asset, *cited, self.summary, iso(self.at))

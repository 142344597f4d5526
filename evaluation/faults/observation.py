"""What a run is judged on. Times are seconds since the epoch, by the one clock of this machine."""

from typing import Any

from msgspec import Struct

Json = dict[str, Any]
GITHUB = "github"


class Write(Struct, frozen=True):
    """One change that the catalog or GitHub was asked for, whether or not it was kept."""

    at: float
    urn: str
    aspect: str
    # For tags: `add` or `remove`, and the tag.
    detail: tuple[str, ...] = ()


class Decision(Struct, frozen=True):
    """`at` is when it was first sent, and `plan` what had been read."""

    at: float
    verdict: str
    plan: Json


class Diary(Struct):
    """What the workload did and was told."""

    # Each alert that was answered 201: its id, and the id that its sender gave it.
    acknowledged: list[tuple[int, str]] = []
    decisions: list[Decision] = []
    # When each asset became provably clean.
    repaired: dict[str, float] = {}
    # Heads of the audit log, as they were read along the way.
    heads: list[str] = []
    # For each case that has not reached its end, what it waits for.
    unfinished: dict[str, str] = {}
    cases: int = 0


class Observation(Struct, kw_only=True):
    diary: Diary
    writes: list[Write]
    # From the REST API.
    alerts: list[Json]
    incidents: list[Json]
    audit: list[Json]
    # What `headwater audit verify` said, if it did not exit 0.
    audit_complaint: str
    # Rows of work that failed or never ended.
    stuck_work: list[str]
    # From the catalog: each asset's tags; and by URN, the asset and title of each incident and document.
    tags: dict[str, set[str]]
    entities: dict[str, tuple[str, str]]
    pulls: list[Json]

    @property
    def plans(self) -> list[Json]:
        return sorted((plan for one in self.incidents for plan in one["plans"]), key=lambda plan: plan["id"])

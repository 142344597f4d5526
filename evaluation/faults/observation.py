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
    """`at` is when the decision was first sent. `plan` is the plan as the approver had read it."""

    at: float
    verdict: str
    plan: Json


class WorkloadLog(Struct):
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
    workload_log: WorkloadLog
    writes: list[Write]
    # From the REST API.
    alerts: list[Json]
    incidents: list[Json]
    audit: list[Json]
    # What `headwater audit verify` said, if it did not exit 0.
    audit_error: str
    # Rows of work that failed or never ended.
    stuck_work: list[str]
    # From the catalog: each asset's tags; and by URN, the asset and title of each incident and document.
    tags: dict[str, set[str]]
    entities: dict[str, tuple[str, str]]
    pulls: list[Json]

    @property
    def causes(self) -> list[Json]:
        diagnoses = [incident["diagnosis"] for incident in self.incidents if incident["diagnosis"]]
        return [cause for diagnosis in diagnoses for cause in diagnosis["causes"]]

    @property
    def holds(self) -> list[Json]:
        recalls = [incident["recall"] for incident in self.incidents if incident["recall"]]
        return [hold for recall in recalls for hold in recall["holds"]]

    @property
    def plans(self) -> list[Json]:
        return sorted((plan for incident in self.incidents for plan in incident["plans"]), key=lambda plan: plan["id"])

"""One recall's holds, kept in memory. The map and the proofs are the product's; the database and approvals are not."""

from msgspec.structs import replace

from lineage.core.complaints import Complaint
from lineage.core.times import parse_time
from lineage.core.urns import name_of
from lineage.diagnosis.faults import affected_column
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.survey import contamination_of, survey
from lineage.proof.case import Held
from lineage.proof.engine import verify
from lineage.proof.result import Proof


class SimulatedRecall:
    def __init__(self, diagnosis: Diagnosis, complaint: Complaint | None) -> None:
        self.diagnosis = diagnosis
        self.complaint = complaint
        causes = diagnosis.causes
        last_good_times = [parse_time(cause.last_good) for cause in causes if cause.last_good]
        last_good = min(last_good_times) if len(last_good_times) == len(causes) else None
        self.contamination = contamination_of(causes, min(parse_time(cause.onset) for cause in causes), last_good)
        self.holds = {
            cause.asset: Held(asset=cause.asset, is_cause=True, columns=tuple(filter(None, [affected_column(cause)])))
            for cause in causes
        }
        # By table, what its owner is told to do.
        self.actions: dict[str, str] = {}

    @property
    def ever_held(self) -> set[str]:
        return {table_of(urn) for urn in self.holds}

    @property
    def cleared(self) -> set[str]:
        return {table_of(urn) for urn, hold in self.holds.items() if hold.released}

    def run_round(self, investigator: Investigator) -> None:
        """One round: map, hold and verify."""
        surveyed = survey(investigator, self.diagnosis, list(self.holds.values()), self.contamination, self.complaint)
        for consumer in surveyed.impact.assets:
            self.holds.setdefault(consumer.asset, Held(asset=consumer.asset, columns=consumer.columns))
        for urn, hold in self.holds.items():
            self.holds[urn] = replace(hold, parents=surveyed.parents.get(urn, ()))
        held = list(self.holds.values())
        outcomes = verify(
            surveyed.snapshot,
            investigator.policy,
            held,
            self.contamination,
            again=surveyed.again,
            recomputed=surveyed.recomputed,
        )
        for urn, outcome in outcomes.items():
            proof = outcome.verdict if isinstance(outcome.verdict, Proof) else None
            self.holds[urn] = replace(
                self.holds[urn],
                checks=outcome.checks,
                released=proof is not None,
                revocable=proof is not None,
                clean_since=proof.clean_since if proof else None,
            )
            self.actions[table_of(urn)] = "" if isinstance(outcome.verdict, Proof) else outcome.verdict.action


def table_of(urn: str) -> str:
    return name_of(urn).partition(".")[2]

"""What is stored for one version of an aspect, or for one timeseries event."""

import msgspec

from evaluation.sandbox.model.proposals import Proposal, Stamp
from evaluation.sandbox.model.release import SYSTEM_ACTOR
from evaluation.sandbox.model.values import Json


class Row(msgspec.Struct, frozen=True, gc=False):
    value: Json
    system: Json
    created: Stamp
    version: int = 0

    def system_metadata(self) -> Json:
        return {**self.system, "version": str(self.version)} if self.version else self.system


def next_row(current: Row | None, proposal: Proposal, value: Json) -> Row:
    """An unchanged value keeps its version and audit stamp; only the run ids and `lastObserved` move."""
    stamp = proposal.stamp
    modified = {} if stamp.actor == SYSTEM_ACTOR else {"aspectModified": stamp.as_json()}
    if current is None:
        first = {**proposal.system, **modified, "aspectCreated": stamp.as_json()} if modified else proposal.system
        return Row(value, first, stamp, 1)
    unchanged = value == current.value
    system = {
        **current.system,
        "lastRunId": current.system["runId"],
        "runId": proposal.system["runId"],
        "lastObserved": proposal.system["lastObserved"],
        "properties": {**current.system.get("properties", {}), "isNoOp": str(unchanged).lower()},
    }
    if unchanged:
        return Row(current.value, system, current.created, current.version)
    return Row(value, system | modified, stamp, current.version + 1)

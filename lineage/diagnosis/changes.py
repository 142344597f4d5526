"""The change that coincides with a cause, and who made it."""

from collections.abc import Iterator
from itertools import pairwise

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN, window_start
from lineage.core.graph import Graph
from lineage.core.observations import Change
from lineage.core.times import DAY, iso
from lineage.core.urns import platform_of
from lineage.diagnosis.result import Coinciding
from lineage.signals.policy import SignalPolicy
from lineage.signals.schema import breaks, comparable
from lineage.signals.signal import Anomaly

# The most telling first.
TYPES = ("definition", "schema", "commit", "operation")
# An older commit than this did not cause a change of schema.
STALE_COMMIT = 14 * DAY


def coinciding(graph: Graph, anomaly: Anomaly, policy: SignalPolicy) -> Coinciding | None:
    read = [change for change in graph.snapshot.changes if change.asset == anomaly.asset]
    since = window_start(anomaly.onset, anomaly.last_good)
    fitting = [
        change
        for change in (*read, *_recorded(graph, anomaly.asset))
        if change.after <= anomaly.onset and change.at + DEPLOYED_WITHIN * (change.type == "commit") > since
    ]
    if not fitting:
        return None
    change = min(fitting, key=lambda one: (TYPES.index(one.type), abs(one.at - anomaly.onset), one.summary))
    commit = max((one for one in read if one.type == "commit"), key=lambda one: one.at, default=None)
    if commit and (change.type == "definition" or change.at - commit.at < STALE_COMMIT):
        summary = change.summary if change is commit else f"{change.summary}. {commit.summary}"
        return Coinciding(change.type, iso(change.at), summary, commit.actor)
    author = change.actor if is_person(change.actor, policy.ingestion_accounts) else None
    return Coinciding(change.type, iso(change.at), change.summary, author)


def _recorded(graph: Graph, urn: str) -> Iterator[Change]:
    """Those that the asset's own history shows."""
    at = graph.snapshot.at
    for history in graph.histories(graph.assets[urn]):
        for before, after in pairwise(comparable(history.schemas, at)):
            broken = [f"{column.name} {what}" for column, what, _ in breaks(before, after, platform_of(urn))]
            summary = f"The column {'; '.join(broken[:3])}" if broken else "Its columns changed"
            yield Change(urn, "schema", min(before.seen_until or after.at, after.at), after.at, after.actor, summary)
        for operation in history.operations:
            if operation.type in ("ALTER", "DROP") and operation.at <= at:
                summary = f"{operation.type} was run on it"
                yield Change(urn, "operation", operation.at, operation.at, operation.actor, summary)

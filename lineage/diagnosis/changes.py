"""The change that coincides with a cause, and who made it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN, window_start
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.observations import Change
from lineage.core.times import DAY, iso
from lineage.core.urns import platform_of
from lineage.diagnosis.result import Coinciding
from lineage.signals.policy import SignalPolicy
from lineage.signals.schema import breaks, comparable
from lineage.signals.signal import Anomaly

# The most telling first.
TYPES = ("definition", "schema", "commit", "operation")
RECENT = 14 * DAY


def coinciding(graph: Graph, anomaly: Anomaly, policy: SignalPolicy) -> Coinciding | None:
    # dbt's file for a source only describes it, so no commit of that file changed the table.
    is_source = graph.assets[anomaly.asset].dbt_id.startswith("source.")
    read = [
        change
        for change in graph.snapshot.changes
        if change.asset == anomaly.asset and not (is_source and change.type == "commit")
    ]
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
    if commit and _falls_between(commit, anomaly):
        summary = change.summary if change is commit else f"{change.summary}. {commit.summary}"
        return Coinciding(change.type, iso(change.at), summary, commit.actor)
    is_the_fault = change.type == "schema" and anomaly.kind == Kind.SCHEMA_CHANGE and change.at == anomaly.onset
    named = (is_the_fault or _falls_between(change, anomaly)) and is_person(change.actor, policy.ingestion_accounts)
    return Coinciding(change.type, iso(change.at), change.summary, change.actor if named else None)


def _falls_between(change: Change, anomaly: Anomaly) -> bool:
    """Between the last good observation and the onset. Without the first, no change is known to."""
    return anomaly.last_good is not None and anomaly.last_good <= change.at and change.after <= anomaly.onset


def recent_changes(graph: Graph, urns: Iterable[str]) -> list[Change]:
    """The newest first."""
    wanted = set(urns)
    changes = [change for change in graph.snapshot.changes if change.asset in wanted]
    changes += (change for urn in wanted for change in _recorded(graph, urn))
    recent = [change for change in changes if graph.snapshot.at - RECENT <= change.at <= graph.snapshot.at]
    return sorted(recent, key=lambda change: (-change.at, change.asset, change.summary))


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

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
from lineage.signals.schema import breaks, comparable_versions
from lineage.signals.signal import Anomaly

# The most telling first.
CHANGE_TYPES = ("definition", "schema", "commit", "operation")
RECENT_CHANGE_WINDOW = 14 * DAY


def find_coinciding_change(graph: Graph, anomaly: Anomaly, policy: SignalPolicy) -> Coinciding | None:
    listed = _listed_changes(graph, anomaly.asset)
    changes = [*listed, *_changes_in_history(graph, anomaly.asset)]
    candidates = [change for change in changes if _coincides(change, anomaly)]
    if not candidates:
        return None

    def relevance(change: Change) -> tuple[int, int, str]:
        return CHANGE_TYPES.index(change.type), abs(change.at - anomaly.onset), change.summary

    best = min(candidates, key=relevance)
    commits = [change for change in listed if change.type == "commit"]
    last_commit = max(commits, key=lambda commit: commit.at, default=None)
    if last_commit and _falls_between(last_commit, anomaly):
        summary = best.summary if best is last_commit else f"{best.summary}. {last_commit.summary}"
        return Coinciding(best.type, iso(best.at), summary, last_commit.actor)
    return Coinciding(best.type, iso(best.at), best.summary, _author(best, anomaly, policy))


def _listed_changes(graph: Graph, urn: str) -> list[Change]:
    changes = [change for change in graph.snapshot.changes if change.asset == urn]
    if graph.assets[urn].dbt_id.startswith("source."):
        # dbt's file for a source only describes it, so no commit of that file changed the table.
        return [change for change in changes if change.type != "commit"]
    return changes


def _coincides(change: Change, anomaly: Anomaly) -> bool:
    in_effect_by = change.at + DEPLOYED_WITHIN if change.type == "commit" else change.at
    return change.after <= anomaly.onset and in_effect_by > window_start(anomaly.onset, anomaly.last_good)


def _author(change: Change, anomaly: Anomaly, policy: SignalPolicy) -> str | None:
    """A person is named only if the change is the fault itself, or came between the last good time and the onset."""
    is_the_fault = change.type == "schema" and anomaly.kind == Kind.SCHEMA_CHANGE and change.at == anomaly.onset
    if (is_the_fault or _falls_between(change, anomaly)) and is_person(change.actor, policy.ingestion_accounts):
        return change.actor
    return None


def _falls_between(change: Change, anomaly: Anomaly) -> bool:
    """Between the last good observation and the onset. Without the first, no change is known to."""
    return anomaly.last_good is not None and anomaly.last_good <= change.at and change.after <= anomaly.onset


def recent_changes(graph: Graph, urns: Iterable[str]) -> list[Change]:
    """The newest first."""
    wanted = set(urns)
    changes = [change for change in graph.snapshot.changes if change.asset in wanted]
    changes += (change for urn in wanted for change in _changes_in_history(graph, urn))
    recent = [
        change for change in changes if graph.snapshot.at - RECENT_CHANGE_WINDOW <= change.at <= graph.snapshot.at
    ]
    return sorted(recent, key=lambda change: (-change.at, change.asset, change.summary))


def _changes_in_history(graph: Graph, urn: str) -> Iterator[Change]:
    """Those that the asset's own history shows."""
    at = graph.snapshot.at
    for history in graph.histories(graph.assets[urn]):
        for before, after in pairwise(comparable_versions(history.schemas, at)):
            broken = [f"{column.name} {what}" for column, what, _ in breaks(before, after, platform_of(urn))]
            summary = f"The column {'; '.join(broken[:3])}" if broken else "Its columns changed"
            yield Change(urn, "schema", min(before.seen_until or after.at, after.at), after.at, after.actor, summary)
        for operation in history.operations:
            if operation.type in ("ALTER", "DROP") and operation.at <= at:
                summary = f"{operation.type} was run on it"
                yield Change(urn, "operation", operation.at, operation.at, operation.actor, summary)

"""What could explain an effect, if the causal rules are read as loosely as possible. Noise is placed outside it."""

from collections import deque
from dataclasses import dataclass, field

from evaluation.metadata.generator.recipe import ANOMALY_KINDS
from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Defect, Effect, Node
from lineage.core.kinds import Kind

EXPLAINS = {
    Kind.JOB_FAILED: {Kind.FRESHNESS, Kind.VOLUME},
    Kind.FRESHNESS: {Kind.VOLUME, Kind.NULL_RATE},
    Kind.VOLUME: {Kind.FRESHNESS, Kind.DISTRIBUTION, Kind.NULL_RATE},
    Kind.NULL_RATE: {Kind.DISTRIBUTION, Kind.JOB_FAILED},
    Kind.DISTRIBUTION: {Kind.NULL_RATE, Kind.JOB_FAILED},
    Kind.SCHEMA_CHANGE: set(ANOMALY_KINDS),
    Kind.ASSERTION_FAILED: set(),
}


def kind_explains(upstream: Defect, downstream: Defect) -> bool:
    stops_builds = upstream.how == "check" and downstream.kind == Kind.FRESHNESS
    return stops_builds or downstream.kind in {upstream.kind, *EXPLAINS[upstream.kind]}


@dataclass
class Arrival:
    """How the data of one upstream asset gets to the effect: from when, and by which columns."""

    read_at: int
    columns: set[Column] = field(default_factory=set)

    def mismatch(self, upstream: Defect, downstream: Defect) -> str:
        """Why the upstream defect cannot explain the downstream one, timing aside. Empty if it can."""
        # Nobody can tell what a check of no known kind tests.
        if Kind.ASSERTION_FAILED not in (upstream.kind, downstream.kind) and not kind_explains(upstream, downstream):
            return "wrong kind"
        # A failed check stops builds whichever column it is about.
        if upstream.how == "check" and downstream.kind == Kind.FRESHNESS:
            return ""
        return "" if upstream.column is None or upstream.column in self.columns else "no column path"


def walk_upstream(effect: Effect, doubtful: set[Node]) -> dict[Node, Arrival]:
    """The effect's asset and its ancestors, up to and including the first good ones. `doubtful` ones are not good."""
    start = effect.node
    column = effect.defect.column
    arrivals = {start: Arrival(effect.began, {column} if column else set(start.columns))}
    queue = deque([start])
    while queue:
        node = queue.popleft()
        arrival = arrivals[node]
        read_at = arrival.read_at
        if node is not start:
            if node not in doubtful and _was_good(node, effect.kind, arrival):
                continue
            if written := node.last_built(read_at):
                read_at = written.at
        for parent in (*node.parents, *node.feedback):
            incoming = Arrival(read_at, _source_columns(node, arrival.columns, parent))
            if _merge(arrivals, parent, incoming, is_feedback=parent in node.feedback):
                queue.append(parent)
    return arrivals


def _source_columns(node: Node, columns: set[Column], parent: Node) -> set[Column]:
    """The parent's columns that feed these. Without column lineage, any of them might."""
    if columns and (not node.has_column_lineage or parent in node.feedback):
        return set(parent.columns)
    return {read for column in columns for source, read in column.sources if source is parent}


def _merge(arrivals: dict[Node, Arrival], node: Node, incoming: Arrival, *, is_feedback: bool) -> bool:
    """Whether the path adds anything, so that the asset must be visited again."""
    existing = arrivals.get(node)
    if existing is None:
        arrivals[node] = incoming
        return True
    is_earlier = incoming.read_at < existing.read_at and not is_feedback
    if incoming.columns <= existing.columns and not is_earlier:
        return False
    existing.columns |= incoming.columns
    existing.read_at = min(existing.read_at, incoming.read_at)
    return True


def _was_good(node: Node, kind: Kind, arrival: Arrival) -> bool:
    if node.effects:
        return False
    if kind == Kind.FRESHNESS:
        return "operations" in node.signals
    if kind == Kind.VOLUME or (kind in COLUMN_KINDS and arrival.columns):
        return "profiles" in node.signals
    return {"operations", "profiles"} <= node.signals

"""What could explain an effect on the most generous reading of the causal rules. Noise is placed outside it."""

from collections import deque
from dataclasses import dataclass, field

from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Defect, Effect, Node
from lineage.core.kinds import SIGNAL_KINDS, Kind

EXPLAINS = {
    Kind.JOB_FAILED: {Kind.FRESHNESS, Kind.VOLUME},
    Kind.FRESHNESS: {Kind.VOLUME, Kind.NULL_RATE},
    Kind.VOLUME: {Kind.FRESHNESS, Kind.DISTRIBUTION, Kind.NULL_RATE},
    Kind.NULL_RATE: {Kind.DISTRIBUTION, Kind.JOB_FAILED},
    Kind.DISTRIBUTION: {Kind.NULL_RATE, Kind.JOB_FAILED},
    Kind.SCHEMA_CHANGE: set(SIGNAL_KINDS),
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

    def fits(self, upstream: Defect, downstream: Defect) -> str:
        """The reason why it cannot be the explanation, timing aside, or nothing if it can."""
        # Nobody can tell what a check of no known kind tests.
        if Kind.ASSERTION_FAILED not in (upstream.kind, downstream.kind) and not kind_explains(upstream, downstream):
            return "wrong kind"
        # A failed check stops builds whichever column it is about.
        if upstream.how == "check" and downstream.kind == Kind.FRESHNESS:
            return ""
        return "" if upstream.column is None or upstream.column in self.columns else "no column path"


def reach(effect: Effect, doubtful: set[Node]) -> dict[Node, Arrival]:
    """The effect's asset and its ancestors, up to and including the first good ones. `doubtful` ones are not good."""
    start = effect.node
    column = effect.defect.column
    found = {start: Arrival(effect.began, {column} if column else set(start.columns))}
    queue = deque([start])
    while queue:
        node = queue.popleft()
        here = found[node]
        if node is not start and node not in doubtful and _was_good(node, effect.kind, here):
            continue
        written = None if node is start else node.last_built(here.read_at)
        read_at = written.at if written else here.read_at
        for parent in (*node.parents, *node.feedback):
            columns = {read for one in here.columns for source, read in one.sources if source is parent}
            if here.columns and (not node.has_column_lineage or parent in node.feedback):
                columns = set(parent.columns)
            known = found.get(parent)
            if known is None:
                found[parent] = Arrival(read_at, columns)
            elif not columns <= known.columns or (read_at < known.read_at and parent not in node.feedback):
                known.columns |= columns
                known.read_at = min(known.read_at, read_at)
            else:
                continue
            queue.append(parent)
    return found


def _was_good(node: Node, kind: Kind, arrival: Arrival) -> bool:
    if node.effects:
        return False
    if kind == Kind.FRESHNESS:
        return "operations" in node.signals
    if kind == Kind.VOLUME or (kind in COLUMN_KINDS and arrival.columns):
        return "profiles" in node.signals
    return {"operations", "profiles"} <= node.signals

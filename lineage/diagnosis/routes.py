"""Where to look upstream for what explains an anomaly, and which good signals show that a fault did not get through."""

import msgspec

from lineage.core.kinds import Kind
from lineage.signals.declaration import Needs
from lineage.signals.registry import CAUSE_KINDS, SIGNALS, TIMING_KINDS, needs_to_explain
from lineage.signals.signal import Anomaly

# The signals whose `ok` shows that an asset's rows, or its values, were good. Any other stops only the search for its
# own kind.
ROW_SIGNALS = frozenset({Kind.FRESHNESS, Kind.VOLUME})
VALUE_SIGNALS = frozenset({Kind.NULL_RATE, Kind.DISTRIBUTION})


class Route(msgspec.Struct, frozen=True):
    """One search upstream: for anomalies of the `candidates` kinds, until an asset is good in the `stoppers` kinds."""

    candidates: frozenset[Kind]
    stoppers: frozenset[Kind]
    # It starts at the table that a failed `relationships` test refers to, whether or not lineage leads there.
    from_referred: bool = False


def is_same_kind(upstream: Anomaly, downstream: Anomaly) -> bool:
    if upstream.kind == downstream.kind and Kind.ASSERTION_FAILED in (upstream.nature, downstream.nature):
        return True
    return upstream.nature == downstream.nature


def stops_builds(upstream: Anomaly, downstream: Anomaly) -> bool:
    """A failed test holds back everything below it, whichever column it tests."""
    return upstream.kind == Kind.ASSERTION_FAILED and downstream.nature == Kind.FRESHNESS


def is_vague(anomaly: Anomaly) -> bool:
    """An alert that says only that some check failed."""
    return anomaly.reported and anomaly.nature == Kind.ASSERTION_FAILED


def link_needs(upstream: Anomaly, downstream: Anomaly) -> Needs | None:
    """None when the one kind cannot explain the other."""
    if upstream.kind not in CAUSE_KINDS:
        return None
    if is_same_kind(upstream, downstream) or stops_builds(upstream, downstream) or is_vague(downstream):
        return "path"
    return needs_to_explain(upstream.nature, downstream.nature)


def routes_from(symptom: Anomaly) -> list[Route]:
    """Usually there is one: it looks for every kind, and a good signal of the symptom's own kind stops it."""
    routes = _routes_from_failure(symptom.nature)
    if not routes:
        return [Route(frozenset(CAUSE_KINDS), frozenset({symptom.nature}))]
    # A signal that none of those looks for, and that can explain the symptom, gets a route of its own.
    covered = {kind for route in routes for kind in route.candidates}
    for kind, declaration in SIGNALS.items():
        may_explain = symptom.nature == Kind.ASSERTION_FAILED or needs_to_explain(kind, symptom.nature)
        if kind not in covered and declaration.can_be_cause and may_explain:
            routes.append(Route(frozenset({kind}), frozenset({kind})))
    return routes


def _routes_from_failure(nature: Kind) -> list[Route]:
    """For a failed run or test; empty for any other symptom.

    A run that succeeded upstream, or another check that passed, says nothing of the data that was handed on. So each
    of these routes stops where the fault that it looks for would have shown.
    """
    checks = frozenset({Kind.ASSERTION_FAILED})
    own = frozenset({nature})
    in_the_key = Route(frozenset({Kind.DISTRIBUTION, Kind.SCHEMA_CHANGE}), own | {Kind.DISTRIBUTION})
    if nature == Kind.DUPLICATES:
        return [Route(own | checks, own), Route(frozenset({Kind.VOLUME}), own | {Kind.VOLUME}), in_the_key]
    if nature == Kind.JOIN_MISMATCH:
        # Keys go unmatched when the referred table lacks rows, not when the referring table does.
        return [
            Route(own | checks, own),
            in_the_key,
            Route(TIMING_KINDS | ROW_SIGNALS, ROW_SIGNALS, from_referred=True),
            Route(VALUE_SIGNALS | {Kind.SCHEMA_CHANGE}, VALUE_SIGNALS, from_referred=True),
        ]
    if nature in (Kind.JOB_FAILED, Kind.ASSERTION_FAILED):
        return [
            Route(TIMING_KINDS | ROW_SIGNALS, ROW_SIGNALS),
            Route(VALUE_SIGNALS, VALUE_SIGNALS),
            Route(checks, VALUE_SIGNALS | {Kind.VOLUME}),
            Route(frozenset({Kind.DUPLICATES, Kind.JOIN_MISMATCH}), frozenset({Kind.DUPLICATES})),
            Route(frozenset({Kind.SCHEMA_CHANGE}), ROW_SIGNALS | VALUE_SIGNALS),
        ]
    return []

"""Which kind of anomaly can explain which, and which good signals show that it did not get through."""

from typing import Literal

import msgspec

from lineage.core.kinds import Kind
from lineage.signals.signal import Anomaly

LATE = frozenset({Kind.JOB_FAILED, Kind.FRESHNESS})
ROW_SIGNALS = frozenset({Kind.FRESHNESS, Kind.VOLUME})
VALUE_SIGNALS = frozenset({Kind.NULL_RATE, Kind.DISTRIBUTION})
EVERY = frozenset(Kind) - {Kind.USAGE}

# What the path must have for the link to hold: nothing special, a join, or a filter or join on the column.
Needs = Literal["path", "join", "predicate"]

OTHER_KINDS: dict[Kind, dict[Kind, Needs]] = {
    Kind.JOB_FAILED: {Kind.FRESHNESS: "path", Kind.VOLUME: "path", Kind.JOIN_MISMATCH: "path"},
    Kind.FRESHNESS: {Kind.VOLUME: "path", Kind.NULL_RATE: "join", Kind.JOIN_MISMATCH: "path"},
    Kind.VOLUME: {
        Kind.FRESHNESS: "path",
        Kind.DISTRIBUTION: "path",
        Kind.NULL_RATE: "join",
        Kind.DUPLICATES: "path",
        Kind.JOIN_MISMATCH: "path",
    },
    Kind.NULL_RATE: {
        Kind.DISTRIBUTION: "path",
        Kind.JOB_FAILED: "path",
        Kind.VOLUME: "predicate",
        Kind.JOIN_MISMATCH: "path",
    },
    Kind.DISTRIBUTION: {
        Kind.NULL_RATE: "path",
        Kind.JOB_FAILED: "path",
        Kind.VOLUME: "predicate",
        Kind.DUPLICATES: "path",
        Kind.JOIN_MISMATCH: "path",
    },
    Kind.DUPLICATES: {Kind.VOLUME: "path", Kind.DISTRIBUTION: "path", Kind.JOB_FAILED: "path"},
    Kind.JOIN_MISMATCH: {Kind.VOLUME: "join", Kind.NULL_RATE: "join", Kind.DISTRIBUTION: "join"},
    Kind.SCHEMA_CHANGE: dict.fromkeys(EVERY, "path"),
}


class Route(msgspec.Struct, frozen=True):
    """One way to look upstream: for anomalies of these natures, until an asset is good in those."""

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
    if upstream.kind == Kind.USAGE:
        return None
    if is_same_kind(upstream, downstream) or stops_builds(upstream, downstream) or is_vague(downstream):
        return "path"
    return OTHER_KINDS.get(upstream.nature, {}).get(downstream.nature)


def routes(symptom: Anomaly) -> list[Route]:
    """A good signal of the symptom's own kind stops the walk.

    A run that succeeded, or another check that passed, says nothing of what was handed on. For those symptoms the
    walk stops where the fault that we are looking for would have shown.
    """
    checks = frozenset({Kind.ASSERTION_FAILED})
    own = frozenset({symptom.nature})
    in_the_key = Route(frozenset({Kind.DISTRIBUTION, Kind.SCHEMA_CHANGE}), own | {Kind.DISTRIBUTION})
    if symptom.nature == Kind.DUPLICATES:
        return [Route(own | checks, own), Route(frozenset({Kind.VOLUME}), own | {Kind.VOLUME}), in_the_key]
    if symptom.nature == Kind.JOIN_MISMATCH:
        # Rows that the referring table lacks orphan nothing. Rows that the other table lacks do.
        return [
            Route(own | checks, own),
            in_the_key,
            Route(LATE | ROW_SIGNALS, ROW_SIGNALS, from_referred=True),
            Route(VALUE_SIGNALS | {Kind.SCHEMA_CHANGE}, VALUE_SIGNALS, from_referred=True),
        ]
    if symptom.nature not in (Kind.JOB_FAILED, Kind.ASSERTION_FAILED):
        return [Route(EVERY, own)]
    return [
        Route(LATE | ROW_SIGNALS, ROW_SIGNALS),
        Route(VALUE_SIGNALS, VALUE_SIGNALS),
        Route(checks, VALUE_SIGNALS | {Kind.VOLUME}),
        Route(frozenset({Kind.DUPLICATES, Kind.JOIN_MISMATCH}), frozenset({Kind.DUPLICATES})),
        Route(frozenset({Kind.SCHEMA_CHANGE}), ROW_SIGNALS | VALUE_SIGNALS),
    ]

"""The declaration of every kind of fault, and the sets of kinds that follow from them."""

from importlib import import_module

from lineage.core.kinds import SIGNAL_KINDS, Kind
from lineage.signals.declaration import Declaration, Needs

# These have no detector. An investigation finds them, and a failed test of keys counts as one of the first two.
INVESTIGATED = {
    Kind.DUPLICATES: Declaration(
        concerns="rows",
        basis="other",
        explains={Kind.VOLUME: "path", Kind.DISTRIBUTION: "path", Kind.JOB_FAILED: "path"},
        explained_by={Kind.VOLUME: "path", Kind.DISTRIBUTION: "path"},
    ),
    Kind.JOIN_MISMATCH: Declaration(
        concerns="rows",
        basis="other",
        explains={Kind.VOLUME: "join", Kind.NULL_RATE: "join", Kind.DISTRIBUTION: "join"},
        explained_by={
            Kind.JOB_FAILED: "path",
            Kind.FRESHNESS: "path",
            Kind.VOLUME: "path",
            Kind.NULL_RATE: "path",
            Kind.DISTRIBUTION: "path",
        },
    ),
    Kind.MISSING_ROWS: Declaration(concerns="rows", basis="other"),
    Kind.NEW_VALUE: Declaration(concerns="column", basis="other"),
    Kind.TIME_SHIFT: Declaration(concerns="rows", basis="other"),
    # An edit can change any column.
    Kind.SQL_CHANGE: Declaration(concerns="rows", basis="other"),
    Kind.NOT_REBUILT: Declaration(concerns="rows", basis="other"),
}
SIGNALS: dict[Kind, Declaration] = {kind: import_module(f"lineage.signals.{kind}").DECLARATION for kind in SIGNAL_KINDS}
DECLARATIONS = SIGNALS | INVESTIGATED

# The order of detection is the order of evidence in stored diagnoses. The other signals follow in the order of `Kind`.
DETECTED_FIRST = (
    Kind.JOB_FAILED,
    Kind.ASSERTION_FAILED,
    Kind.FRESHNESS,
    Kind.VOLUME,
    Kind.NULL_RATE,
    Kind.DISTRIBUTION,
)
DETECTION_ORDER = tuple(dict.fromkeys((*DETECTED_FIRST, *SIGNAL_KINDS)))
DETECTORS = tuple(detector for kind in DETECTION_ORDER for detector in SIGNALS[kind].detectors)

CAUSE_KINDS = tuple(kind for kind in Kind if DECLARATIONS[kind].can_be_cause)
TIMING_KINDS = frozenset(kind for kind in Kind if DECLARATIONS[kind].concerns == "timing")
COLUMN_KINDS = frozenset(kind for kind in Kind if DECLARATIONS[kind].concerns == "column")
RECORDED_KINDS = frozenset(kind for kind in Kind if DECLARATIONS[kind].basis == "record")
STATISTICAL_KINDS = frozenset(kind for kind in Kind if DECLARATIONS[kind].basis == "statistic")
PROOF_KINDS = frozenset(kind for kind in Kind if DECLARATIONS[kind].is_used_in_proof)


def needs_to_explain(upstream: Kind, downstream: Kind) -> Needs | None:
    """None if neither declares that the first can cause the second."""
    return DECLARATIONS[upstream].explains.get(downstream) or DECLARATIONS[downstream].explained_by.get(upstream)

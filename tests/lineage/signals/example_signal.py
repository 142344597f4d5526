"""`example_signal`: the latest write to a table was a DELETE."""

from collections.abc import Iterator

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.reproduce import show_operations
from lineage.core.times import format_time, iso
from lineage.signals.declaration import Declaration
from lineage.signals.signal import Signal, sampled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    def cite(index: int) -> Evidence:
        operation, entity = subject.updates[index]
        return Evidence(
            asset=subject.urn,
            source="operation",
            field="operationType",
            observed=operation.type,
            expected="no DELETE",
            reproduce=show_operations(entity),
            summary=f"{operation.type} was run on it at {format_time(operation.at)}",
            at=iso(operation.at),
        )

    if subject.updates:
        yield sampled(
            asset=subject.urn,
            kind=Kind.EXAMPLE_SIGNAL,
            times=[operation.at for operation, _ in subject.updates],
            bad=[operation.type == "DELETE" for operation, _ in subject.updates],
            cite=cite,
        )


DECLARATION = Declaration(detectors=(detect,), concerns="rows", explains={Kind.VOLUME: "path", Kind.JOB_FAILED: "path"})

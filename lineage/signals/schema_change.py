"""`schema_change`: a column is dropped, renamed or narrowed."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Column, SchemaVersion
from lineage.core.reproduce import show_schema
from lineage.core.times import format_time, iso, millis
from lineage.core.types import narrows
from lineage.core.urns import platform_of
from lineage.signals import plots
from lineage.signals.declaration import Declaration
from lineage.signals.schema import BrokenColumn, breaks, comparable_versions
from lineage.signals.signal import Anomaly, Signal, Status
from lineage.signals.subject import Subject

KIND = Kind.SCHEMA_CHANGE


def detect(subject: Subject) -> Iterator[Signal]:
    if not subject.asset.columns or subject.asset.presence != "present":
        return
    anomalies: list[Anomaly] = []
    for history in subject.histories:
        # Siblings record the same change, so only the first to report a column counts.
        reported_columns = {anomaly.column for anomaly in anomalies}
        for anomaly in _find_anomalies(subject, history.urn, history.schemas):
            if anomaly.column not in reported_columns:
                anomalies.append(anomaly)
    is_broken = any(anomaly.ended is None for anomaly in anomalies)
    status: Status = "anomalous" if is_broken else "ok"
    yield Signal(
        asset=subject.urn, kind=KIND, nature=KIND, status=status, ok_until=subject.at, anomalies=tuple(anomalies)
    )


def _find_anomalies(subject: Subject, entity: str, schemas: Sequence[SchemaVersion]) -> Iterator[Anomaly]:
    versions = comparable_versions(schemas, subject.at)
    platform = platform_of(subject.urn)
    lasts = millis(subject.policy.signals.schema_change.lasts)
    for index, (before, after) in enumerate(pairwise(versions), 1):
        for broken in breaks(before, after, platform):
            column = broken.column
            if _undoes_rename(versions[: index + 1], column, platform, lasts):
                continue
            # By then its readers have broken or adapted, and the new schema is the normal one.
            expires = after.at + lasts
            restored = _restored_at(versions[index + 1 :], column, platform)
            ended = expires if restored is None else min(restored, expires)
            if ended < subject.since:
                continue
            evidence = _cite(subject.urn, entity, after, broken)
            if subject.plotter:
                subject.plotter.offer(evidence, partial(_plot, versions, index, column, platform, subject.at))
            yield Anomaly(
                asset=subject.urn,
                kind=KIND,
                nature=KIND,
                column=column.name,
                onset=after.at,
                last_good=min(before.seen_until, after.at - 1) if before.seen_until else None,
                last_bad=min(ended, subject.at),
                ended=ended if ended <= subject.at else None,
                evidence=(evidence,),
            )


def _restored_at(later_versions: Sequence[SchemaVersion], column: Column, platform: str) -> int | None:
    return next((version.at for version in later_versions if _has_column(version, column, platform)), None)


def _cite(asset: str, entity: str, version: SchemaVersion, broken: BrokenColumn) -> Evidence:
    return Evidence(
        asset=asset,
        source="schemaMetadata",
        field=broken.column.name,
        observed=broken.new_type,
        expected=broken.column.type or "present",
        reproduce=show_schema(entity, version.version),
        summary=f"The column {broken.column.name} {broken.what_happened}, as DataHub saw at {format_time(version.at)}",
        at=iso(version.at),
    )


def _undoes_rename(versions: Sequence[SchemaVersion], column: Column, platform: str, lasts: int) -> bool:
    """Whether the column that the last version lost had recently replaced others, which are now back."""
    newest = versions[-1]
    for before, after in pairwise(versions[:-1]):
        if not _was_added(column, before, after, platform) or newest.at - after.at > lasts:
            continue
        replaced = [broken.column for broken in breaks(before, after, platform) if broken.new_type == "absent"]
        if replaced and all(_has_column(newest, original, platform) for original in replaced):
            return True
    return False


def _was_added(column: Column, before: SchemaVersion, after: SchemaVersion, platform: str) -> bool:
    return all(other.name != column.name for other in before.columns) and _has_column(after, column, platform)


def _plot(versions: Sequence[SchemaVersion], index: int, column: Column, platform: str, now: int) -> plots.Plot:
    points = []
    for position, version in enumerate(versions):
        column_type = next(
            (other.type or "present" for other in version.columns if other.name == column.name), "absent"
        )
        is_broken = position >= index and not _has_column(version, column, platform)
        points.append(plots.Point(version.at, "bad" if is_broken else "good", note=column_type))
    return plots.versions(f"{column.name} in each schema", points, index, now)


def _has_column(version: SchemaVersion, column: Column, platform: str) -> bool:
    return any(
        other.name == column.name and not narrows(column.type, other.type, platform) for other in version.columns
    )


# A lost column can show as anything. An unchanged schema says nothing about the data, so its `ok` shows no health.
DECLARATION = Declaration(
    detectors=(detect,),
    concerns="column",
    explains=dict.fromkeys(set(Kind) - {Kind.USAGE}, "path"),
    basis="record",
    is_used_in_proof=True,
)

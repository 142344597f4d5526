"""`schema_change`: a column is dropped, renamed or narrowed."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Column, SchemaVersion
from lineage.core.reproduce import show_schema
from lineage.core.times import iso, millis, spoken
from lineage.core.types import narrows
from lineage.core.urns import platform_of
from lineage.signals import plots
from lineage.signals.signal import Anomaly, Signal, Status
from lineage.signals.subject import Subject

KIND = Kind.SCHEMA_CHANGE


def detect(subject: Subject) -> Iterator[Signal]:
    if not subject.asset.columns or subject.asset.presence != "present":
        return
    anomalies: dict[str | None, Anomaly] = {}
    found: list[Anomaly] = []
    for history in subject.histories:
        # Siblings record the same change.
        news = [one for one in _anomalies(subject, history.urn, history.schemas) if one.column not in anomalies]
        anomalies.update((one.column, one) for one in news)
        found += news
    broken = any(anomaly.ended is None for anomaly in found)
    status: Status = "anomalous" if broken else "ok"
    yield Signal(asset=subject.urn, kind=KIND, nature=KIND, status=status, ok_until=subject.at, anomalies=tuple(found))


def breaks(before: SchemaVersion, after: SchemaVersion, platform: str) -> Iterator[tuple[Column, str, str]]:
    """Each column that its readers can no longer rely on, with what happened to it and what is there now."""
    now = {column.name: column for column in after.columns}
    gone = [column for column in before.columns if column.name not in now]
    old_names = {column.name for column in before.columns}
    added = [column for column in after.columns if column.name not in old_names]
    for column in before.columns:
        if column.name in now:
            if narrows(column.type, now[column.name].type, platform):
                yield column, f"was narrowed from {column.type} to {now[column.name].type}", now[column.name].type
            continue
        heirs = [other for other in added if other.type == column.type]
        if len(heirs) == 1 and sum(other.type == column.type for other in gone) == 1:
            yield column, f"was renamed to {heirs[0].name}", "absent"
        else:
            yield column, "was dropped", "absent"


def comparable(versions: Sequence[SchemaVersion], at: int) -> list[SchemaVersion]:
    """Without its catalog file, dbt lists only the documented columns, and no types."""
    known = [version for version in versions if version.at <= at and version.columns]
    return [version for version in known if any(column.type for column in version.columns)] or known


def _anomalies(subject: Subject, entity: str, schemas: Sequence[SchemaVersion]) -> Iterator[Anomaly]:
    versions = comparable(schemas, subject.at)
    platform = platform_of(subject.urn)
    lasts = millis(subject.policy.signals.schema_change.lasts)
    for position, (before, after) in enumerate(pairwise(versions), 2):
        for column, what, now in breaks(before, after, platform):
            if _undoes_rename(versions[:position], column, platform, lasts):
                continue
            restored = (later.at for later in versions[position:] if _has(later, column, platform))
            # By then its readers have broken or adapted, and the new schema is the normal one.
            ended = min(next(restored, after.at + lasts), after.at + lasts)
            if ended < subject.since:
                continue
            evidence = Evidence(
                asset=subject.urn,
                source="schemaMetadata",
                field=column.name,
                observed=now,
                expected=column.type or "present",
                reproduce=show_schema(entity, after.version),
                summary=f"The column {column.name} {what}, as DataHub saw at {spoken(after.at)}",
                at=iso(after.at),
            )
            if subject.plotter:
                subject.plotter.offer(evidence, partial(_plot, versions, position - 1, column, platform, subject.at))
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


def _undoes_rename(versions: Sequence[SchemaVersion], column: Column, platform: str, lasts: int) -> bool:
    """Whether the column that the last version lost had lately taken the place of others, which are now back."""
    newest = versions[-1]
    for before, after in pairwise(versions[:-1]):
        came = all(one.name != column.name for one in before.columns) and _has(after, column, platform)
        if came and newest.at - after.at <= lasts:
            replaced = [one for one, _, now in breaks(before, after, platform) if now == "absent"]
            if replaced and all(_has(newest, one, platform) for one in replaced):
                return True
    return False


def _plot(versions: Sequence[SchemaVersion], index: int, column: Column, platform: str, now: int) -> plots.Plot:
    points = []
    for place, version in enumerate(versions):
        held = next((one.type or "present" for one in version.columns if one.name == column.name), "absent")
        broken = place >= index and not _has(version, column, platform)
        points.append(plots.Point(version.at, "bad" if broken else "good", note=held))
    return plots.versions(f"{column.name} in each schema", points, index, now)


def _has(version: SchemaVersion, column: Column, platform: str) -> bool:
    return any(
        other.name == column.name and not narrows(column.type, other.type, platform) for other in version.columns
    )

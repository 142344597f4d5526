"""Runs a case's three weeks. To save time, a model is built only on the nights on which that makes a difference."""

from collections.abc import Sequence

from evaluation.pipelines.changes import Change
from evaluation.pipelines.ingestion import Ingester, Ingestion
from evaluation.pipelines.job import Job
from evaluation.pipelines.project import read_project
from evaluation.pipelines.timeline import INGESTED, NIGHTS
from evaluation.pipelines.world import World


def nights_that_matter(world: World, changes: Sequence[Change]) -> tuple[int, ...]:
    """The first, the last, and the one on each side of an onset. An incremental model catches up on the others."""
    nights = {NIGHTS, 0}
    for change in changes:
        first_affected = world.timeline.night_after(change.onset)
        nights |= {first_affected + 1, first_affected}
    return tuple(sorted(nights, reverse=True))


def run_nights(
    world: World, changes: Sequence[Change], nights: Sequence[int], *, watched: str | None = None
) -> tuple[Job, list[Ingestion]]:
    """Builds and ingests everything on the last night. `watched` and its upstreams are also profiled every night."""
    timeline = world.timeline
    job = Job(world, changes)
    ingester = Ingester(job)
    everything = set(world.project.nodes)
    nightly = _lineage(world, changes, [watched] if watched else [])
    for night, tables in _tables_by_night(world, changes, nights, nightly).items():
        job.run(timeline.build(night), tables)
        if night == 0 and everything.issubset(job.columns):
            ingester.ingest(timeline.today + INGESTED, everything, profiled=nightly)
        elif night and nightly:
            ingester.ingest(timeline.day(night) + INGESTED, nightly, profiled=nightly)
    if world.business.hourly:
        job.run(timeline.last_hourly_build, everything)
    return job, ingester.ingestions


def _tables_by_night(
    world: World, changes: Sequence[Change], nights: Sequence[int], nightly: set[str]
) -> dict[int, set[str]]:
    """What to build on each night, oldest first. A night with nothing to build is left out."""
    with_history = _lineage(world, changes, [node.table for node in world.project.nodes.values() if node.keeps_history])
    # A model that stops being built keeps the rows of its last build.
    last_good = {world.timeline.night_after(change.onset) + 1 for change in changes if change.stops_builds}
    tables = {}
    for night in range(NIGHTS, -1, -1):
        if night == 0 or night in last_good:
            tables[night] = set(world.project.nodes)
        elif night in nights:
            tables[night] = with_history | nightly
        elif nightly:
            tables[night] = nightly
    return tables


def _lineage(world: World, changes: Sequence[Change], tables: Sequence[str]) -> set[str]:
    """Before and after the edits, which may add or drop a parent."""
    edited = read_project(world.name, tuple(change.edit for change in changes if change.edit))
    return world.project.lineage(edited.lineage(tables))

"""Runs a case's three weeks. To be quick, a model is built only on the nights on which that leaves a trace."""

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
    """Everything is built and ingested on the last night. The lineage of `watched` is, with profiles, every night."""
    timeline = world.timeline
    job = Job(world, changes)
    ingester = Ingester(job)
    everything = set(world.project.nodes)
    with_history = _lineage(world, changes, [node.table for node in world.project.nodes.values() if node.keeps_history])
    nightly = _lineage(world, changes, [watched] if watched else [])
    # A model that stops being built keeps the rows of its last build.
    last_good = {timeline.night_after(change.onset) + 1 for change in changes if change.stops_builds}
    for night in range(NIGHTS, -1, -1):
        if night == 0 or night in last_good:
            job.run(timeline.build(night), everything)
        elif night in nights:
            job.run(timeline.build(night), with_history | nightly)
        elif nightly:
            job.run(timeline.build(night), nightly)
        if night == 0 and everything.issubset(job.columns):
            ingester.ingest(timeline.today + INGESTED, everything, profiled=nightly)
        elif night and nightly:
            ingester.ingest(timeline.day(night) + INGESTED, nightly, profiled=nightly)
    if world.business.hourly:
        job.run(timeline.last_hourly_build, everything)
    return job, ingester.ingestions


def _lineage(world: World, changes: Sequence[Change], tables: Sequence[str]) -> set[str]:
    """Before and after the edits, which may add or drop a parent."""
    edited = read_project(world.name, tuple(change.edit for change in changes if change.edit))
    return world.project.lineage(edited.lineage(tables))

"""Draws a change of a given kind. Whether it moves any number is found out afterwards, by building."""

from random import Random

from evaluation.pipelines.changes import Change
from evaluation.pipelines.source_faults import SourceFault, can_have_fault
from evaluation.pipelines.timeline import day_text, timestamp
from evaluation.pipelines.world import World
from lineage.core.times import DAY, HOUR


def draw_change(world: World, rng: Random, kind: str) -> Change:
    if kind in world.business.edits:
        return _edit(world, rng, kind)
    if kind in DRAW_BY_KIND:
        return DRAW_BY_KIND[kind](world, rng)
    sources = [name for name, source in world.business.sources.items() if can_have_fault(kind, source)]
    return SourceFault(world, rng, kind, rng.choice(sources)).draw()


def _working_hours(world: World, rng: Random) -> int:
    return world.timeline.day(rng.randint(1, 12)) + rng.randint(9, 18) * HOUR


def _edit(world: World, rng: Random, kind: str) -> Change:
    edit = rng.choice(world.business.edits[kind])
    onset = _working_hours(world, rng)
    story = f"`{' '.join(edit.old.split())}` became `{' '.join(edit.new.split())}` on {day_text(onset)}"
    return Change(kind=kind, table=world.project.table_of(edit.model), story=story, onset=onset, edit=edit)


def _not_rebuilt(world: World, rng: Random) -> Change:
    built = [node.table for node in world.project.nodes.values() if node.is_stored and node.sql]
    onset = _working_hours(world, rng)
    story = f"left out of the job since {day_text(onset)}"
    return Change(kind="not_rebuilt", table=rng.choice(built), story=story, onset=onset)


def _batch_twice(world: World, rng: Random) -> Change:
    model = rng.choice(list(world.business.incremental_days))
    onset = _working_hours(world, rng)
    story = f"the batch built on {day_text(onset + DAY)} was inserted twice"
    return Change(kind="batch_twice", table=world.project.table_of(model), story=story, onset=onset)


def _incremental_hole(world: World, rng: Random) -> Change:
    """The hole is older than any model's look-back, which would fill it."""
    model, column = rng.choice(list(world.business.incremental_days.items()))
    days = rng.randint(1, 3)
    onset = world.timeline.day(rng.randint(days + 4, 12))
    hole = f"{column} >= {timestamp(onset)} and {column} < {timestamp(onset + days * DAY)}"
    story = f"never loaded {days} day{'s' * (days > 1)} from {day_text(onset)}"
    return Change(kind="incremental_hole", table=world.project.table_of(model), story=story, onset=onset, hole=hole)


def _new_category(world: World, rng: Random) -> Change:
    new = rng.choice(world.business.new_categories)
    onset = _working_hours(world, rng)
    key = world.business.sources[new.source].key
    share = rng.uniform(0.2, 0.7)
    chosen = f"sim_happened >= {timestamp(onset)} and {new.column} = '{new.old}' and draw({key}, 'new') < {share:.4f}"
    rows = f"select * replace (case when {chosen} then '{new.new}' else {new.column} end as {new.column}) from sound"
    story = f"{new.column} has the new value '{new.new}' since {day_text(onset)}"
    return Change(kind="new_category", table=f"raw.{new.source}", story=story, onset=onset, rows=rows)


DRAW_BY_KIND = {
    "not_rebuilt": _not_rebuilt,
    "batch_twice": _batch_twice,
    "incremental_hole": _incremental_hole,
    "new_category": _new_category,
}

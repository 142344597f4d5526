"""Traps, where a healthy asset looks guilty, and blind cases, where nothing can be known."""

from random import Random

from evaluation.metadata.generator.faults import Fault, apply_without_spreading, draw_defect, make_observable
from evaluation.metadata.generator.noise import change_usage
from evaluation.metadata.generator.world import Node, Signal, World
from lineage.core.kinds import Kind

STORIES = {
    "": "Nothing is wrong with the asset.",
    "alarming_words": "Names, tags and descriptions say that it is broken. The data is fine.",
    "weekday_feed": "It loads on weekdays, last on Friday, and is asked about on Monday before it is due.",
    "old_view": "It is a view, made a year ago, over fresh tables.",
    "safe_widening": "Column types were widened, and a column was added.",
    "usage_spike": "Its reads spiked or collapsed. The data is fine.",
    "recovered_blip": "One build went wrong some days ago. Every build since was good.",
    "noisy_parent": "A parent has an anomaly that did not reach it.",
    "no_telemetry": "The catalog has lineage and schemas, and no runs, operations, profiles or checks.",
    "stalled_ingestion": "Ingestion stopped days ago, so every table looks overdue.",
}
ANOMALY_KINDS = (Kind.JOB_FAILED, Kind.FRESHNESS, Kind.VOLUME, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.ASSERTION_FAILED)


def set_decoy(rng: Random, world: World, variant: str) -> bool:
    """False if this pipeline has no place for it. `draw_pipeline` sets the traps of names, views and schedules."""
    nearest = world.nearest_observed()
    parents = _observed_parents(nearest)
    match variant:
        case "safe_widening":
            for node in (*nearest, *parents):
                node.widened_at = node.builds[-rng.randint(1, 3)].at
        case "usage_spike":
            for node in (*nearest, *parents[:1]):
                change_usage(rng, node)
        case "recovered_blip":
            _add_anomaly(rng, rng.choice(nearest), builds_ago=rng.randint(3, 7), lasting=False)
        case "noisy_parent":
            if not parents:
                return False
            _add_anomaly(rng, rng.choice(parents), builds_ago=rng.randint(1, 3), lasting=True)
        case "no_telemetry":
            _remove_telemetry(world, keep=set())
        case "stalled_ingestion":
            _remove_telemetry(world, keep={"operations"})
    return True


def _observed_parents(nodes: list[Node]) -> list[Node]:
    return [parent for node in nodes for parent in node.parents if parent.observed and parent not in nodes]


def _remove_telemetry(world: World, *, keep: set[Signal]) -> None:
    for node in world.nodes:
        node.signals &= keep
        node.checks.clear()


def _add_anomaly(rng: Random, node: Node, *, builds_ago: int, lasting: bool) -> None:
    defect = draw_defect(rng, rng.choice(ANOMALY_KINDS), rng.choice(node.columns[1:]))
    make_observable(node, defect)
    apply_without_spreading(
        Fault(node, defect, node.builds[-builds_ago].at, None if lasting else node.builds[1 - builds_ago].at)
    )

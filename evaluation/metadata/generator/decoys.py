"""Traps, where a healthy asset looks guilty, and blind cases, where nothing can be known."""

from random import Random

from evaluation.metadata.generator.faults import Fault, draw_defect, make_observable, strike_alone
from evaluation.metadata.generator.noise import change_usage
from evaluation.metadata.generator.world import Node, World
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
BLIPS = (Kind.JOB_FAILED, Kind.FRESHNESS, Kind.VOLUME, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.ASSERTION_FAILED)


def set_decoy(rng: Random, world: World, variant: str) -> bool:
    """False if this pipeline has no place for it. Traps of names, views and schedules are part of the pipeline."""
    front = world.stand_ins()
    behind = [parent for node in front for parent in node.parents if parent.observed and parent not in front]
    match variant:
        case "safe_widening":
            for node in (*front, *behind):
                node.widened_at = node.builds[-rng.randint(1, 3)].at
        case "usage_spike":
            for node in (*front, *behind[:1]):
                change_usage(rng, node)
        case "recovered_blip":
            _disturb(rng, rng.choice(front), back=rng.randint(3, 7), lasting=False)
        case "noisy_parent" if not behind:
            return False
        case "noisy_parent":
            _disturb(rng, rng.choice(behind), back=rng.randint(1, 3), lasting=True)
        case "no_telemetry" | "stalled_ingestion":
            for node in world.nodes:
                node.signals &= {"operations"} if variant == "stalled_ingestion" else set()
                node.checks.clear()
    return True


def _disturb(rng: Random, node: Node, *, back: int, lasting: bool) -> None:
    defect = draw_defect(rng, rng.choice(BLIPS), rng.choice(node.columns[1:]))
    make_observable(node, defect)
    strike_alone(Fault(node, defect, node.builds[-back].at, None if lasting else node.builds[1 - back].at))

"""Catalogs with a known fault: nulls that enter the column `x`, which each table copies from its first parent."""

import random
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from evaluation.estate.records import Estate, dataset_urn
from lineage.core.times import DAY, HOUR

UNRELATED_ANOMALY_CHANCE = 0.05


class Planted(Struct, frozen=True):
    asset: str
    cause: str
    parents: dict[str, list[str]]


def add_table(estate: Estate, name: str, parents: Sequence[str], *, days: int, anomalous: bool) -> str:
    """Adds column lineage, and an update and a profile a day. If `anomalous`, the last profile has many nulls."""
    derived = {"x": [(parent, "x") for parent in parents[:1]], "id": [(parent, "id") for parent in parents]}
    urn = estate.table(name, parents, columns={"id": "BIGINT", "x": "DOUBLE"}, derived=derived)
    for ago in range(days):
        day = estate.ingested_at - ago * DAY
        share = 0.4 if anomalous and not ago else 0.01
        estate.updates(urn, [day - 6 * HOUR])
        estate.profile(urn, day - 5 * HOUR, 1000 + ago, {"x": {"nullProportion": share}})
    return urn


def add_layers(estate: Estate, schema: str, *, upstream: int, depth: int, days: int = 30) -> Planted:
    """An asset under layers that widen towards the sources. The fault is in the furthest; others are unrelated."""
    rng = random.Random(upstream)
    spare = upstream - depth
    ends = [1 + level + spare * level * (level + 1) // (depth * (depth + 1)) for level in range(depth + 1)]
    layers = [[f"bench.{schema}.t{number}" for number in range(*span)] for span in pairwise([0, *ends])]
    parents = {}
    for layer, above in pairwise([*layers, []]):
        for position, name in enumerate(layer):
            names = [*above[position :: len(layer)], rng.choice(above)] if above else []
            urns = list(map(dataset_urn, dict.fromkeys(names)))
            anomalous = position == 0 or rng.random() < UNRELATED_ANOMALY_CHANCE
            parents[add_table(estate, name, urns, days=days, anomalous=anomalous)] = urns
    return Planted(dataset_urn(layers[0][0]), dataset_urn(layers[-1][0]), parents)


def add_independent(estate: Estate, schema: str, count: int) -> list[Planted]:
    """Each is a table under its own faulty source."""
    return [add_layers(estate, f"{schema}_{number}", upstream=1, depth=1, days=8) for number in range(count)]

"""Tables that DataHub profiles from a new sample each day."""

from math import fsum, sqrt
from random import Random

from lineage.core.observations import ColumnProfile, History, Profile
from lineage.core.snapshot import Asset, make_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import NOW, day, urn

TABLE = urn("orders")
ROWS = 5_000_000
SAMPLE_ROWS = 1000


def amounts(rng, count=SAMPLE_ROWS):
    return [rng.lognormvariate(0, 1) for _ in range(count)]


def profile(number, values, *, sampled=True):
    filled = [value for value in values if value is not None]
    mean = fsum(filled) / len(filled)
    stdev = sqrt(fsum((value - mean) ** 2 for value in filled) / len(filled))
    column = ColumnProfile("x", 1 - len(filled) / len(values), len(set(filled)), mean, stdev, min(filled), max(filled))
    return Profile(day(number, 7), ROWS, (column,), len(values) if sampled else None)


def profiles(*faults, seed=0, days=20):
    """One a day, the last today. Each fault changes the values of one of the last days."""
    rng = Random(seed)
    changes = [list] * (days - len(faults)) + list(faults)
    return [profile(number, change(amounts(rng))) for number, change in enumerate(changes, 1 - days)]


def snapshot(series):
    history = History(TABLE, NOW, profiles=tuple(series))
    return make_snapshot(root=TABLE, at=NOW, assets=[Asset(TABLE)], histories=[history])


def verdict(series):
    return diagnose(snapshot(series), DiagnosisPolicy(), None).verdict


def stray(value):
    return lambda values: [value, *values[1:]]


def in_every(nth, change):
    return lambda values: [value if index % nth else change(value) for index, value in enumerate(values)]

"""What sort of case each number is. The cycles have no common factor, so any long run of numbers is balanced."""

from random import Random
from typing import Literal

from msgspec import Struct

from lineage.core.kinds import Kind

CaseType = Literal["one_cause", "recovered_parent", "two_causes", "healthy", "trap", "blind"]

NOISE_LEVELS = (0, 2, 5, 10)
# Listed here, so that a new signal does not change the cases of a seed.
FAULT_KINDS = (
    Kind.SCHEMA_CHANGE,
    Kind.JOB_FAILED,
    Kind.FRESHNESS,
    Kind.VOLUME,
    Kind.NULL_RATE,
    Kind.DISTRIBUTION,
    Kind.ASSERTION_FAILED,
)
ANOMALY_KINDS = (*FAULT_KINDS, Kind.USAGE)
TRAPS = ("alarming_words", "weekday_feed", "old_view", "safe_widening", "usage_spike", "recovered_blip", "noisy_parent")
BLINDNESS = ("no_telemetry", "stalled_ingestion")
MIN_ASSETS = 10
MANY_ASSETS = 200
MAX_ASSETS = 2000
# The order of case types. c: one cause. 2: two causes. h: healthy. t: a trap. b: blind.
TYPE_CYCLE = "cctcc2cchcctccbcc2cct"


class Recipe(Struct, frozen=True):
    seed: int
    number: int
    type: CaseType
    size: int
    noise: int
    kinds: tuple[Kind, ...] = ()
    variant: str = ""


def recipe_for(seed: int, number: int) -> Recipe:
    """Numbers start at 1."""
    rng = Random(f"recipe {seed} {number}")
    lap, place = divmod(number - 1, len(TYPE_CYCLE))
    letter = TYPE_CYCLE[place]
    # How many earlier cases have this type.
    turn = lap * TYPE_CYCLE.count(letter) + TYPE_CYCLE[:place].count(letter)
    size = _size(rng, number)
    noise = NOISE_LEVELS[(number - 1) % len(NOISE_LEVELS)]
    kind = FAULT_KINDS[turn % len(FAULT_KINDS)]
    match letter:
        case "c":
            recovers = kind != Kind.SCHEMA_CHANGE and rng.random() < 0.18
            return Recipe(seed, number, "recovered_parent" if recovers else "one_cause", size, noise, (kind,))
        case "2":
            return Recipe(seed, number, "two_causes", size, noise, (kind, rng.choice(FAULT_KINDS)))
        case "t":
            return Recipe(seed, number, "trap", size, noise, variant=TRAPS[turn % len(TRAPS)])
        case "b":
            return Recipe(seed, number, "blind", size, noise, variant=BLINDNESS[turn % len(BLINDNESS)])
    return Recipe(seed, number, "healthy", size, noise)


def _size(rng: Random, number: int) -> int:
    """Skewed low within each band, since a case costs in proportion to its size."""
    if number % 5:
        return round(MIN_ASSETS * float((MANY_ASSETS / MIN_ASSETS) ** rng.random() ** 1.8))
    if number % 225 == 0:
        return rng.randint(MAX_ASSETS - 100, MAX_ASSETS)
    return round((MANY_ASSETS + 1) * float((MAX_ASSETS / (MANY_ASSETS + 1)) ** (0.8 * rng.random() ** 5)))

"""Which faults a seed stands for, and in what order."""

import random

from msgspec import Struct

FAMILIES = {
    "worker": ("worker-before-send", "worker-before-record", "worker-after-record", "worker-reading"),
    "web": ("web-killed",),
    "broker": ("broker-killed", "broker-flushed"),
    "postgres": ("postgres-killed",),
    "catalog": ("catalog-times-out", "catalog-throttles", "catalog-lags", "catalog-forgets"),
}
KINDS = tuple(kind for kinds in FAMILIES.values() for kind in kinds)
# These restart nothing, so they cost little and come twice as often.
BRIEF = ("broker-flushed", *FAMILIES["catalog"])
# A worker that dies in a document's send keeps its target for a minute, and in a pull request's for two. Such kills
# need this many faults to follow them, so that the wait passes meanwhile.
AFTER_DOCUMENT = 30
AFTER_PULL_REQUEST = 45


class Fault(Struct, frozen=True, kw_only=True):
    kind: str
    # Seconds to wait first.
    pause: float
    # Which of its two forms: the whole worker or only the process at work; a read or a write.
    variant: bool
    # For a worker: what it is to be writing.
    aim: str = "tag or incident"

    @property
    def family(self) -> str:
        return next(family for family, kinds in FAMILIES.items() if self.kind in kinds)


def schedule(count: int, seed: int) -> list[Fault]:
    """In rounds, which hold every kind and begin with one of each family."""
    dice = random.Random(seed)
    kinds = list[str]()
    while len(kinds) < count:
        first = [dice.choice(family) for family in FAMILIES.values()]
        rest = [kind for kind in KINDS if kind not in first] + list(BRIEF)
        kinds += [*dice.sample(first, len(first)), *dice.sample(rest, len(rest))]
    faults: list[Fault] = []
    for number, kind in enumerate(kinds[:count], 1):
        aim = "tag or incident"
        if kind in ("worker-before-send", "worker-before-record"):
            aim = "document" if count - number >= AFTER_DOCUMENT and dice.random() < 0.5 else aim
        faults.append(Fault(kind=kind, pause=dice.uniform(0, 0.5), variant=dice.random() < 0.5, aim=aim))
    if count > AFTER_PULL_REQUEST:
        kind = ("worker-before-send", "worker-before-record")[seed % 2]
        faults = [Fault(kind=kind, pause=0, variant=True, aim="pull request"), *faults[:-1]]
    return faults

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
QUICK_KINDS = ("broker-flushed", *FAMILIES["catalog"])
# A worker that is killed while it sends a document keeps its lease on the target for a minute, and for two with a pull
# request. Such a kill is scheduled only if this many faults follow it, so that the lease runs out meanwhile.
AFTER_DOCUMENT = 30
AFTER_PULL_REQUEST = 45


class Fault(Struct, frozen=True, kw_only=True):
    kind: str
    # Seconds to wait first.
    pause: float
    # True kills the whole worker and not only its busy process. For the catalog, True hits only writes.
    variant: bool
    # For a worker: what it is to be writing.
    aim: str = "tag or incident"

    @property
    def family(self) -> str:
        return next(family for family, kinds in FAMILIES.items() if self.kind in kinds)


def schedule(count: int, seed: int) -> list[Fault]:
    """The faults come in rounds. A round has every kind, and begins with one fault of each family."""
    rng = random.Random(seed)
    kinds = list[str]()
    while len(kinds) < count:
        first = [rng.choice(family) for family in FAMILIES.values()]
        rest = [kind for kind in KINDS if kind not in first] + list(QUICK_KINDS)
        kinds += [*rng.sample(first, len(first)), *rng.sample(rest, len(rest))]
    faults: list[Fault] = []
    for number, kind in enumerate(kinds[:count], 1):
        aim = "tag or incident"
        if kind in ("worker-before-send", "worker-before-record"):
            enough_faults_follow = count - number >= AFTER_DOCUMENT
            if enough_faults_follow and rng.random() < 0.5:
                aim = "document"
        faults.append(Fault(kind=kind, pause=rng.uniform(0, 0.5), variant=rng.random() < 0.5, aim=aim))
    if count > AFTER_PULL_REQUEST:
        kind = ("worker-before-send", "worker-before-record")[seed % 2]
        faults = [Fault(kind=kind, pause=0, variant=True, aim="pull request"), *faults[:-1]]
    return faults

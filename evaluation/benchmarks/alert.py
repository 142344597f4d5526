"""From an alert to its stored diagnosis on the real stack, against the same diagnosis as a plain function call."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from evaluation.benchmarks.desk import desk_of
from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.scaling import SPAWN
from evaluation.benchmarks.stack import running
from evaluation.benchmarks.walk import DEPTH, LATENCY_MS, diagnose, plant
from evaluation.sandbox import Sandbox

TARGET = 1.5
WARM_UP = 2
ROUNDS = 5
# On a small graph the fixed costs show.
SMALL = 70
SHALLOW = 6


def measure(upstream: int, report: Callable[[str], None]) -> list[Measurement]:
    found = []
    with (
        Sandbox(latency_ms=LATENCY_MS) as catalog,
        ProcessPoolExecutor(1, SPAWN) as apart,
        running(catalog) as stack,
        desk_of(stack) as desk,
    ):
        for size, depth in ((SMALL, SHALLOW), (upstream, DEPTH)):
            report(f"Alerts on an asset with {size:,} upstream")
            planted = plant(catalog, f"depth_{depth}", size, depth)
            bare = []
            ours = []
            for _ in range(WARM_UP + ROUNDS):
                bare.append(apart.submit(diagnose, catalog.url, planted).result())
                took, (incident,) = desk.diagnose([planted])
                ours.append(took)
                desk.settle()
                # Or the next alert would join it, and be spared the work.
                stack.call("responder", f"incidents/{incident}/resolve/", reason="Benchmark")
                desk.settle()
            found.append(
                Measurement(
                    name=f"Alert to stored diagnosis, {size:,} upstream assets, {depth} deep",
                    value=median(ours[WARM_UP:]),
                    baseline_name="the bare diagnosis",
                    baseline=median(bare[WARM_UP:]),
                    unit="s",
                    target=TARGET,
                )
            )
    return found

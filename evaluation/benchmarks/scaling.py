"""Ten times the assets may cost at most twelve times the time and memory."""

import gc
import multiprocessing
import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from evaluation.benchmarks.graphs import UNRELATED_ANOMALY_CHANCE, add_table
from evaluation.benchmarks.measurement import Measurement
from evaluation.estate.records import Estate, dataset_urn
from evaluation.sandbox import Sandbox
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.signals.policy import DiagnosisPolicy

TARGET = 12.0
AT = 1_773_403_200_000
FAN_IN = 3
DAYS = 6
SPAWN = multiprocessing.get_context("spawn")


def measure(largest: int, progress: Callable[[str], None]) -> list[Measurement]:
    """A whole diagnosis, over HTTP. The catalog runs in a process of its own, whose costs are not ours."""
    costs = {}
    for size in (largest // 100, largest // 10, largest):
        progress(f"Diagnosing a graph of {size:,} assets")
        ours, theirs = SPAWN.Pipe()
        server = SPAWN.Process(target=_serve, args=(size, theirs), daemon=True)
        server.start()
        theirs.close()
        with ours:
            url = ours.recv()
            with ProcessPoolExecutor(1, SPAWN, max_tasks_per_child=1) as fresh:
                runs = [fresh.submit(_diagnose, url, size).result() for _ in range(1 if size == largest else 3)]
        server.join()
        costs[size] = sorted(runs)[len(runs) // 2]
    return [
        Measurement(
            name=f"Diagnosis of {large:,} assets: {what}",
            value=costs[large][index],
            baseline_name=f"{small:,} assets",
            baseline=costs[small][index],
            unit=unit,
            target=TARGET,
        )
        for small, large in pairwise(costs)
        for index, (what, unit) in enumerate((("CPU time", "s"), ("peak memory", "MB")))
    ]


def _name(number: int) -> str:
    return f"bench.main.t{number}"


def _faulty(size: int) -> list[int]:
    """The line of first parents, from the asset asked about up to a source."""
    line = [0]
    while line[-1] * FAN_IN + 1 < size:
        line.append(line[-1] * FAN_IN + 1)
    return line


def _serve(size: int, connection: Connection) -> None:
    """A tree with shortcuts, column lineage, daily updates and profiles, one fault, and 5% unrelated anomalies."""
    rng = random.Random(size)
    faulty = set(_faulty(size))
    with Sandbox() as sandbox:
        for start in range(0, size, 2000):
            estate = Estate(AT)
            for number in range(start, min(size, start + 2000)):
                first = number * FAN_IN + 1
                above = [*range(first, first + FAN_IN), *([rng.randrange(first, size)] if first < size else [])]
                parents = [dataset_urn(_name(parent)) for parent in dict.fromkeys(above) if parent < size]
                anomalous = number in faulty or rng.random() < UNRELATED_ANOMALY_CHANCE
                add_table(estate, _name(number), parents, days=DAYS, anomalous=anomalous)
            sandbox.load_records(estate.records)
            gc.freeze()
        connection.send(sandbox.url)
        # Until the other end closes, or dies.
        connection.poll(None)


def _diagnose(url: str, size: int) -> tuple[float, float]:
    """CPU seconds, and the growth of the process's peak memory."""
    with Catalog(CatalogSettings(url)) as catalog:
        before = psutil.Process().memory_info().rss
        started = time.process_time()
        _, diagnosis = Investigator(catalog, DiagnosisPolicy()).diagnose(dataset_urn(_name(0)), at=AT)
        seconds = time.process_time() - started
    actual = [cause.asset for cause in diagnosis.causes], diagnosis.coverage.assets, diagnosis.coverage.complete
    if actual != ([dataset_urn(_name(_faulty(size)[-1]))], size, True):
        raise RuntimeError(
            f"The diagnosis of {size:,} assets was wrong, so its cost means nothing: {diagnosis.summary}"
        )
    return seconds, (peak_bytes() - before) / 1e6


def peak_bytes() -> int:
    """On Linux, getrusage would report the parent's peak if that was higher."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

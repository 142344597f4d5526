"""Memory by PSS, which shares each page out among the processes that map it. Only Linux reports it."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from evaluation.benchmarks.graphs import add_independent
from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.nodes import own_nodes
from evaluation.benchmarks.stack import running, running_demo
from evaluation.benchmarks.timer import incident_timer
from evaluation.benchmarks.tour import read_every_page, use_everything
from evaluation.estate.records import Estate
from evaluation.sandbox import Sandbox
from lineage.core.times import now
from lineage.gateways.datahub.client import chunks

WEB_MB = 150
DEMO_MB = 1500
# "No growth", with room for the allocator and for pages that a fork has yet to copy.
MAX_GROWTH = 1.05
BATCH = 50
SAMPLE_EVERY_SECONDS = 0.25


def measure_demo(report: Callable[[str], None]) -> list[Measurement]:
    if not _has_pss(report):
        return []
    with _sampling_memory() as totals, running_demo() as (stack, demo):
        report("Taking the demo through its scenarios")
        use_everything(stack, demo)
        kinds = read_every_page(stack.url, demo["users"])
        report(f"It served {len(kinds)} kinds of page")
        web = max(_megabytes([process]) for process in _with_descendants(stack.process("web")))
    return [
        Measurement(name=name, value=value, baseline_name="its allowance", baseline=most, unit="MB", target=1)
        for name, value, most in (
            ("A web process that has served every kind of page", web, WEB_MB),
            ("The whole demo at its peak", max(totals), DEMO_MB),
        )
    ]


def measure_worker(incidents: int, report: Callable[[str], None]) -> list[Measurement]:
    """One node of one process takes every incident. Its MCP server counts as part of it."""
    if not _has_pss(report):
        return []
    estate = Estate(now())
    sizes = []
    faults = add_independent(estate, "steady", BATCH + incidents)
    with Sandbox() as catalog:
        catalog.load_records(estate.records)
        with running(catalog) as stack, incident_timer(stack) as timer, own_nodes(stack) as add_node:
            node = add_node()
            child_processes = set[psutil.Process]()
            for batch in chunks(faults, BATCH):
                timer.diagnose(batch)
                timer.wait_until_idle()
                child_processes.update(node.children())
                sizes.append(_megabytes(_with_descendants(node)))
                report(f"After {len(sizes) * BATCH:,} incidents the worker has {sizes[-1]:.1f} MB")
            if len(child_processes) != 1:
                raise RuntimeError("The worker's process was replaced, so its size says nothing about growth.")
    return [
        Measurement(
            name=f"A worker after {incidents:,} more incidents",
            value=sizes[-1],
            baseline_name=f"the same after its first {BATCH}",
            baseline=sizes[0],
            unit="MB",
            target=MAX_GROWTH,
        )
    ]


def _has_pss(report: Callable[[str], None]) -> bool:
    if sys.platform != "linux":
        report("Memory is not measured: only Linux reports PSS.")
    return sys.platform == "linux"


def _with_descendants(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _megabytes(processes: Iterable[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


@contextmanager
def _sampling_memory() -> Iterator[list[float]]:
    """Samples the total of all the processes that are started during the block."""
    totals = []
    stop = threading.Event()
    earlier = set(psutil.Process().children(recursive=True))

    def sample() -> None:
        while not stop.wait(SAMPLE_EVERY_SECONDS):
            totals.append(_megabytes(set(psutil.Process().children(recursive=True)) - earlier))

    with ThreadPoolExecutor(1) as background:
        sampling = background.submit(sample)
        try:
            yield totals
        finally:
            stop.set()
        sampling.result()

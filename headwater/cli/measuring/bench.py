"""`headwater bench`: each benchmark beside its baseline from the same run."""

import signal
from collections.abc import Callable, Iterable
from pathlib import Path

import click
import msgspec

from evaluation.benchmarks import (
    alert,
    failing_asset,
    liveness,
    memory,
    pages,
    probe,
    recall,
    repeats,
    scaling,
    storm,
    trust,
    walk,
    workers,
)
from evaluation.benchmarks.investigation import costs
from evaluation.benchmarks.measurement import Measurement
from headwater.cli import FINE, PROBLEM_FOUND
from headwater.cli.output import json_option, print_json, report
from headwater.local.scratch import scratch_postgres, scratch_servers

BENCHMARKS: dict[str, Callable[[int], Iterable[Measurement]]] = {
    "walk": lambda scale: walk.measure(1_000 // scale, report),
    "walk-narrow": lambda scale: walk.measure_narrow(1_000 // scale, report),
    "alert": lambda scale: alert.measure(1_000 // scale, report),
    "failing-asset": lambda scale: failing_asset.measure(report),
    "liveness": lambda scale: liveness.measure(report),
    "nodes": lambda scale: workers.measure_nodes(100 // scale, report),
    "recovery": lambda scale: workers.measure_recovery(report),
    "memory": lambda scale: memory.measure_demo(report),
    "growth": lambda scale: memory.measure_worker(1_000 // scale, report),
    "scaling": lambda scale: scaling.measure(1_000 // scale, report),
    "scaling-narrow": lambda scale: scaling.measure_narrow(100_000 // scale, report),
    "probe": lambda scale: probe.measure(10_000_000 // scale, "DuckDB"),
    "probe-sqlite": lambda scale: probe.measure(10_000_000 // scale, "SQLite"),
    "investigation": lambda scale: costs.measure(10_000_000 // scale, scratch_postgres, report),
    "recall": lambda scale: recall.measure(5_000 // scale, report),
    "storm": lambda scale: storm.measure(5_000 // scale, report),
    "repeats": lambda scale: repeats.measure(720 // scale, scratch_servers, report),
    "trust": lambda scale: trust.measure(click.get_current_context().params["test_data"]),
    "pages": lambda scale: pages.measure(100_000 // scale, scratch_servers, report),
}


@click.command()
@click.option("--only", type=click.Choice(list(BENCHMARKS)), multiple=True, help="Run only this one.")
@click.option("--quick", is_flag=True, help="At a twentieth of the sizes, which the targets are not meant for.")
@click.option(
    "--scale-down", type=click.IntRange(1, 50), metavar="N", help="Divide the sizes by N. --quick divides by 20."
)
@click.option(
    "--test-data",
    type=click.Path(path_type=Path),
    envvar="HEADWATER_TEST_DATA",
    metavar="DIR",
    help="A folder with DataHub's showcase-ecommerce catalog, for `trust`. Default: HEADWATER_TEST_DATA.",
)
@json_option
def command(only: tuple[str, ...], quick: bool, scale_down: int | None, test_data: Path | None, as_json: bool) -> int:
    """Measure speed and memory, as ratios. Needs nothing, takes up to an hour, and exits 1 if a target is missed."""
    # So that the stack is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scale = scale_down or (20 if quick else 1)
    met = True
    for name in only or BENCHMARKS:
        for measurement in BENCHMARKS[name](scale):
            met = met and measurement.met
            _print(measurement, as_json=as_json)
    return FINE if met else PROBLEM_FOUND


def _print(measurement: Measurement, *, as_json: bool) -> None:
    if as_json:
        print_json({**msgspec.to_builtins(measurement), "ratio": measurement.ratio, "met": measurement.met})
        return
    measured = f"{measurement.value:,.3f} {measurement.unit}"
    baseline = f"{measurement.baseline:,.3f} {measurement.unit} for {measurement.baseline_name}"
    ratio = f"Ratio {measurement.ratio:#.3g}, {_describe_target(measurement)}"
    click.echo(f"{measurement.name}: {measured} against {baseline}. {ratio}.")


def _describe_target(measurement: Measurement) -> str:
    if measurement.target is None:
        return "no target"
    return f"target {measurement.target:.3g}: {'met' if measurement.met else 'MISSED'}"

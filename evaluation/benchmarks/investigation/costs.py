"""A diagnosis against a full build, against a tenth of the rows, and against a tenth of the history."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from evaluation.benchmarks.investigation import retail
from evaluation.benchmarks.investigation.diagnosing import Run, diagnose_in_new_process
from evaluation.benchmarks.investigation.warehouses import DuckDb, Postgres, Warehouse
from evaluation.benchmarks.measurement import Measurement
from evaluation.estate.records import Estate
from evaluation.sandbox import Sandbox
from incidents.policy import Policy
from lineage.core.asset_rules import AssetRule, Check
from lineage.core.kinds import Kind
from lineage.core.times import DAY, moment, now

MAX_RATIO_TO_BUILD = 3
MAX_RATIO_FOR_TEN_TIMES_THE_ROWS = 12
MAX_RATIO_FOR_TEN_TIMES_THE_HISTORY = 2
MAX_QUERIES = 60
MAX_MEGABYTES = 500
YEAR = 365

Report = Callable[[str], None]


class Time(msgspec.Struct, frozen=True):
    elapsed: float
    # Includes the warehouse server's CPU time.
    cpu: float


class Costs(msgspec.Struct, frozen=True):
    build: Time
    diagnosis: Time
    run: Run


def measure(rows: int, postgres: Callable[[], AbstractContextManager[str]], report: Report) -> Iterator[Measurement]:
    """`postgres` starts a throwaway server, and gives its URL."""
    with tempfile.TemporaryDirectory(prefix="headwater-bench-") as folder:
        yield from compare_sizes(DuckDb(Path(folder, "retail.duckdb")), rows, report)
    with postgres() as url:
        yield from compare_sizes(Postgres(url), rows, report)
    with tempfile.TemporaryDirectory(prefix="headwater-bench-") as folder:
        yield measure_unique_check(DuckDb(Path(folder, "clicks.duckdb")), 5 * rows, report)


def compare_sizes(warehouse: Warehouse, rows: int, report: Report) -> Iterator[Measurement]:
    small = measure_size(warehouse, retail.Size(rows // 10, YEAR), report)
    large = measure_size(warehouse, retail.Size(rows, YEAR), report)
    subject = f"Diagnosis of {rows:,} rows in {warehouse.name}"
    yield from _ratios(subject, large.diagnosis, "one full build", large.build, MAX_RATIO_TO_BUILD)
    yield from _ratios(
        subject, large.diagnosis, "a tenth of the rows", small.diagnosis, MAX_RATIO_FOR_TEN_TIMES_THE_ROWS
    )

    long = measure_size(warehouse, retail.Size(rows, 10 * YEAR), report)
    subject = f"Diagnosis of ten years in {warehouse.name}"
    yield from _ratios(subject, long.diagnosis, "its last year", small.diagnosis, MAX_RATIO_FOR_TEN_TIMES_THE_HISTORY)

    runs = [small.run, large.run, long.run]
    subject = f"Diagnosis in {warehouse.name}, at any size"
    yield _allowance(f"{subject}: queries", max(run.queries for run in runs), MAX_QUERIES, "queries")
    yield _allowance(f"{subject}: peak memory", max(run.megabytes for run in runs), MAX_MEGABYTES, "MB")


def measure_size(warehouse: Warehouse, size: retail.Size, report: Report) -> Costs:
    report(f"Loading {size.rows:,} rows over {size.days:,} days into {warehouse.name}")
    warehouse.load(size, moment(now()).date())
    build = _time_build(warehouse)
    warehouse.settle()
    estate = Estate(now())
    warehouse.describe(estate)

    server_cpu_before = warehouse.server_cpu_seconds()
    run = _diagnose(estate, Policy(warehouses=(warehouse.policy,)), warehouse.urn(retail.MART), retail.COLUMN)
    server_cpu = warehouse.server_cpu_seconds() - server_cpu_before
    causes = [(cause.asset, cause.kind, cause.effect is not None) for cause in run.diagnosis.causes]
    if causes != [(warehouse.urn(retail.FACTS), Kind.NEW_VALUE, True)]:
        raise RuntimeError(f"The diagnosis was wrong, so its cost means nothing: {run.diagnosis.summary}")

    diagnosis = Time(run.seconds, run.cpu_seconds + server_cpu)
    report(
        f"The build took {build.elapsed:.1f} s ({build.cpu:.1f} s of CPU). "
        f"The diagnosis took {diagnosis.elapsed:.1f} s ({diagnosis.cpu:.1f} s of CPU), "
        f"{run.queries} queries, {run.lookups} look-ups and {run.megabytes:.0f} MB."
    )
    return Costs(build, diagnosis, run)


def measure_unique_check(warehouse: DuckDb, rows: int, report: Report) -> Measurement:
    """The keys are in no order, and the newest row repeats the oldest one's, so the check needs them all."""
    report(f"Checking that {rows:,} keys are unique in {warehouse.name}")
    first = now() - YEAR * DAY
    clicks = f"""
        SELECT i % {rows - 1} * 2654435761 % 4294967311 AS click_id,
            epoch_ms({first} + i * {YEAR * DAY // rows}) AS clicked_at
        FROM range({rows}) AS series (i)"""
    warehouse.run([f"CREATE TABLE clicks AS {clicks}"])
    estate = Estate(now())
    columns = {"click_id": "BIGINT", "clicked_at": "TIMESTAMP"}
    urn = estate.table(f"{warehouse.database}.main.clicks", platform=warehouse.platform, columns=columns)
    rule = AssetRule("clicks", checks=(Check(column="click_id", unique=True),))

    run = _diagnose(estate, Policy(warehouses=(warehouse.policy,), assets=(rule,)), urn, "click_id")
    if [cause.asset for cause in run.diagnosis.causes] != [urn]:
        raise RuntimeError(f"The repeated key was not found, so the cost means nothing: {run.diagnosis.summary}")
    report(f"The check took {run.seconds:.1f} s.")
    name = f"A `unique` check of {rows:,} rows in {warehouse.name}: peak memory"
    return _allowance(name, run.megabytes, MAX_MEGABYTES, "MB")


def _time_build(warehouse: Warehouse) -> Time:
    cpu_before = warehouse.server_cpu_seconds() + time.process_time()
    started = time.perf_counter()
    warehouse.build()
    elapsed = time.perf_counter() - started
    return Time(elapsed, warehouse.server_cpu_seconds() + time.process_time() - cpu_before)


def _diagnose(estate: Estate, policy: Policy, urn: str, column: str) -> Run:
    with Sandbox() as catalog:
        catalog.load_records(estate.records)
        return diagnose_in_new_process(catalog.url, policy, urn, column)


def _ratios(subject: str, spent: Time, baseline_name: str, baseline: Time, target: float) -> Iterator[Measurement]:
    clocks = (("time", spent.elapsed, baseline.elapsed), ("CPU time", spent.cpu, baseline.cpu))
    for clock, value, compared_with in clocks:
        yield Measurement(
            name=f"{subject}: {clock}",
            value=value,
            baseline_name=baseline_name,
            baseline=compared_with,
            unit="s",
            target=target,
        )


def _allowance(name: str, value: float, most: float, unit: str) -> Measurement:
    return Measurement(name=name, value=value, baseline_name="its allowance", baseline=most, unit=unit, target=1)

"""The `dbt` step. What it rebuilt is taken from dbt's own artifacts."""

import json
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from incidents.policy.programs import dbt_paths
from incidents.recovery.effects.processes import execute
from incidents.recovery.effects.run import Run, StepFailed
from incidents.recovery.plans.periods import Period
from incidents.recovery.plans.steps import DbtBuild, Repaired
from lineage.core.times import millis
from lineage.core.urns import name_of

LOCK_ATTEMPTS = 4
# How many models an error names.
MAX_LISTED = 5
FAILED_STATUSES = ("error", "fail", "runtime error", "partial success")
Artifact = TypeVar("Artifact")


class Timing(msgspec.Struct):
    started_at: datetime | None = None
    completed_at: datetime | None = None


class Result(msgspec.Struct):
    unique_id: str
    status: str
    timing: list[Timing] = []


class Results(msgspec.Struct):
    results: list[Result] = []
    args: dict[str, Any] = {}


class Config(msgspec.Struct):
    materialized: str | None = None
    full_refresh: bool | None = None


class Parents(msgspec.Struct):
    nodes: list[str] = []
    macros: list[str] = []


class Macro(msgspec.Struct):
    macro_sql: str = ""
    depends_on: Parents = msgspec.field(default_factory=Parents)


class Node(msgspec.Struct):
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    raw_code: str = ""
    config: Config = msgspec.field(default_factory=Config)
    depends_on: Parents = msgspec.field(default_factory=Parents)
    attached_node: str | None = None


class Manifest(msgspec.Struct):
    nodes: dict[str, Node] = {}
    macros: dict[str, Macro] = {}


class Invocation(NamedTuple):
    exit_status: int
    run_results: Results
    manifest: Manifest

    @property
    def failed_ids(self) -> list[str]:
        return [result.unique_id for result in self.run_results.results if result.status.lower() in FAILED_STATUSES]

    @property
    def successes(self) -> dict[str, Result]:
        return {result.unique_id: result for result in self.run_results.results if result.status.lower() == "success"}


def build(run: Run) -> None:
    assert isinstance(run.content, DbtBuild)
    invocation = _invoke(run, run.content)
    problems = _record_rebuilds(run, invocation)
    if invocation.exit_status:
        where = _describe_failures(invocation.failed_ids)
        raise StepFailed(
            f"{run.step.name} failed: dbt exited with status {invocation.exit_status}{where}. Its log says why."
        )
    if problems or not invocation.run_results.results:
        why = " ".join(problems[:MAX_LISTED]) or "It selected nothing."
        raise StepFailed(f"{run.step.name} failed, though dbt did not. {why}")


def _record_rebuilds(run: Run, invocation: Invocation) -> list[str]:
    """Records each held model that dbt rebuilt. Returns a sentence for each that it should have, and did not."""
    assert run.step.dbt
    successes = invocation.successes
    # A model that fails its own tests was built, but that is no proof that it is clean.
    failing_tests = _models_with_failed_tests(invocation)
    problems = []
    for asset in run.content.assets:
        node = invocation.manifest.nodes.get(asset.dbt_id)
        result = successes.get(asset.dbt_id)
        if node and node.config.materialized == "ephemeral":
            continue
        if node and result:
            if not _is_table_of(node, asset):
                table = f"{node.database}.{node.schema}.{node.alias}"
                problems.append(f"It built {table}, which is not {name_of(asset.urn)}: check the step's target.")
                continue
            if asset.dbt_id not in failing_tests:
                _record_rebuild(run, asset, node, result, invocation)
                continue
        # A step with its own `select` need not build every held model that it matches.
        if not run.step.dbt.select:
            problems.append(f"It did not build {asset.dbt_id}.")
    return problems


def _models_with_failed_tests(invocation: Invocation) -> set[str]:
    models: set[str] = set()
    for dbt_id in invocation.failed_ids:
        test = invocation.manifest.nodes.get(dbt_id)
        if test and dbt_id.startswith("test."):
            models.update([test.attached_node] if test.attached_node else test.depends_on.nodes)
    return models


def _describe_failures(failed_ids: list[str]) -> str:
    if not failed_ids:
        return ""
    more = f" and {len(failed_ids) - MAX_LISTED} more" if len(failed_ids) > MAX_LISTED else ""
    return f", failing on {', '.join(failed_ids[:MAX_LISTED])}{more}"


def _invoke(run: Run, content: DbtBuild) -> Invocation:
    assert run.step.dbt
    executable, project, profiles = dbt_paths(run.step.dbt)
    # The project's own target folder may be in use, or hold an earlier run's results.
    with tempfile.TemporaryDirectory(prefix="headwater-dbt-") as scratch:
        arguments = [executable, "build", "--no-send-anonymous-usage-stats", "--no-use-colors"]
        arguments += ["--project-dir", str(project), "--profiles-dir", str(profiles)]
        arguments += ["--target-path", scratch, "--log-path", scratch]
        if content.target:
            arguments += ["--target", content.target]
        if content.full_refresh:
            arguments.append("--full-refresh")
        if content.period:
            arguments += _backfill_arguments(content.period)
        for attempt in range(1, LOCK_ATTEMPTS + 1):
            status = execute(run, [*arguments, "--select", *content.select], project)
            results = _read_artifact(Path(scratch, "run_results.json"), Results)
            # dbt cannot open a DuckDB file while a probe reads it. No node has started then, so a retry is safe.
            last_output = run.log.text.rpartition("\n$ ")[2]
            locked = status and not results.results and "Could not set lock" in last_output
            if not locked or attempt == LOCK_ATTEMPTS:
                break
            run.log.say("The database file was locked, so nothing was built. Trying again.")
            time.sleep(attempt)
        return Invocation(status, results, _read_artifact(Path(scratch, "manifest.json"), Manifest))


def _backfill_arguments(period: Period) -> list[str]:
    """Microbatch models read the event times, and other models can read the variables."""
    start = period.start.isoformat()
    end = period.end.isoformat()
    variables = json.dumps({"headwater_period_start": start, "headwater_period_end": end})
    return ["--event-time-start", start, "--event-time-end", end, "--vars", variables]


def _read_artifact(path: Path, kind: type[Artifact]) -> Artifact:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return kind()
    except msgspec.DecodeError as error:
        raise StepFailed(f"dbt's {path.name} cannot be read ({error}), so what it built is not known.") from error


def _is_table_of(node: Node, asset: Repaired) -> bool:
    """A build into a development schema repairs nothing. A URN may add an instance, or leave the database out."""
    built = "".join(f".{part}" for part in (node.database, node.schema, node.alias) if part).casefold()
    names = (f".{name_of(urn)}".casefold() for urn in asset.asset.urns)
    return any(name.endswith(built) or built.endswith(name) or name == built.replace(".main.", ".") for name in names)


def _reads_period(node: Node, macros: dict[str, Macro]) -> bool:
    texts = [node.raw_code]
    waiting = list(node.depends_on.macros)
    seen = set()
    while waiting:
        name = waiting.pop()
        if name in macros and name not in seen:
            seen.add(name)
            texts.append(macros[name].macro_sql)
            waiting += macros[name].depends_on.macros
    return any("headwater_period_" in text.lower() for text in texts)


def _record_rebuild(run: Run, asset: Repaired, node: Node, result: Result, invocation: Invocation) -> None:
    assert isinstance(run.content, DbtBuild)
    # As in dbt's should_full_refresh(), the model's config overrules the flag.
    refreshed = run.content.full_refresh if node.config.full_refresh is None else node.config.full_refresh
    materialized = node.config.materialized
    is_refreshed_incremental = materialized == "incremental" and refreshed
    replaced_table = materialized in ("table", "view") or is_refreshed_incremental
    full = replaced_table and not _may_have_read_part(node, run.content.period, invocation)
    how = f"built {asset.dbt_id} ({materialized}{', with a full refresh' if is_refreshed_incremental else ''})"
    times = [millis(at) for phase in result.timing for at in (phase.started_at, phase.completed_at) if at]
    run.rebuilt(asset.urn, full=full, how=how, started=min(times, default=None), ended=max(times, default=None))


def _may_have_read_part(node: Node, period: Period | None, invocation: Invocation) -> bool:
    """Whether the model may have been built from only some of its parents' rows."""
    flags = invocation.run_results.args
    # A step can set these by passing on DBT_EMPTY or DBT_SAMPLE.
    if flags.get("empty") or flags.get("sample"):
        return True
    if period is None:
        return False
    # In a backfill, a model that reads the period, perhaps through a macro, may be built from those days alone.
    return node.config.materialized == "incremental" or _reads_period(node, invocation.manifest.macros)

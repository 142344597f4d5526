"""The `dbt` step. What it rebuilt is taken from dbt's own artifacts."""

import json
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from incidents.policy.programs import dbt_paths
from incidents.recovery.effects.processes import execute
from incidents.recovery.effects.run import Run, StepFailed
from incidents.recovery.plans.periods import Period
from incidents.recovery.plans.steps import DbtBuild, Repaired
from lineage.core.times import millis
from lineage.core.urns import name_of

LOCK_ATTEMPTS = 4
FAILURES = ("error", "fail", "runtime error", "partial success")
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


def build(run: Run) -> None:
    assert run.step.dbt
    assert isinstance(run.content, DbtBuild)
    status, results, manifest = _invoke(run, run.content)
    failed = [one.unique_id for one in results.results if one.status.lower() in FAILURES]
    # A model that fails its own tests was built, but is no proof of anything.
    tests = (manifest.nodes[name] for name in failed if name.startswith("test.") and name in manifest.nodes)
    tainted = {
        name for test in tests for name in ([test.attached_node] if test.attached_node else test.depends_on.nodes)
    }
    built = {one.unique_id: one for one in results.results if one.status.lower() == "success"}
    missed = []
    for asset in run.content.assets:
        node = manifest.nodes.get(asset.dbt_id)
        result = built.get(asset.dbt_id)
        if node and node.config.materialized == "ephemeral":
            continue
        if node and result and not _is_table_of(node, asset):
            place = f"{node.database}.{node.schema}.{node.alias}"
            missed.append(f"It built {place}, which is not {name_of(asset.urn)}: check the step's target.")
        elif node and result and asset.dbt_id not in tainted:
            _record(run, asset, node, result, results.args, manifest.macros)
        elif not run.step.dbt.select:
            missed.append(f"It did not build {asset.dbt_id}.")
    if status:
        more = f" and {len(failed) - 5} more" if failed[5:] else ""
        where = f", failing on {', '.join(failed[:5])}{more}" if failed else ""
        raise StepFailed(f"{run.step.name} failed: dbt exited with status {status}{where}. Its log says why.")
    if missed or not results.results:
        raise StepFailed(
            f"{run.step.name} failed, though dbt did not. {' '.join(missed[:5]) or 'It selected nothing.'}"
        )


def _invoke(run: Run, content: DbtBuild) -> tuple[int, Results, Manifest]:
    assert run.step.dbt
    executable, project, profiles = dbt_paths(run.step.dbt)
    # The project's own target folder may be in use, or hold an earlier run's results.
    with tempfile.TemporaryDirectory(prefix="headwater-dbt-") as private:
        arguments = [executable, "build", "--no-send-anonymous-usage-stats", "--no-use-colors"]
        arguments += ["--project-dir", str(project), "--profiles-dir", str(profiles)]
        arguments += ["--target-path", private, "--log-path", private]
        arguments += ["--target", content.target] if content.target else []
        arguments += ["--full-refresh"] if content.full_refresh else []
        arguments += _backfill_arguments(content.period) if content.period else []
        for attempt in range(1, LOCK_ATTEMPTS + 1):
            status = execute(run, [*arguments, "--select", *content.select], project)
            results = _read(Path(private, "run_results.json"), Results)
            # With no node started, dbt has only failed to open a DuckDB file that a probe was reading.
            locked = status and not results.results and "Could not set lock" in run.log.text.rpartition("\n$ ")[2]
            if not locked or attempt == LOCK_ATTEMPTS:
                break
            run.log.say("The database file was locked, so nothing was built. Trying again.")
            time.sleep(attempt)
        return status, results, _read(Path(private, "manifest.json"), Manifest)


def _backfill_arguments(period: Period) -> list[str]:
    """Event times are for microbatch models, and variables for any other."""
    start = period.start.isoformat()
    end = period.end.isoformat()
    variables = json.dumps({"headwater_period_start": start, "headwater_period_end": end})
    return ["--event-time-start", start, "--event-time-end", end, "--vars", variables]


def _read(path: Path, kind: type[Artifact]) -> Artifact:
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


def _record(
    run: Run, asset: Repaired, node: Node, result: Result, flags: dict[str, Any], macros: dict[str, Macro]
) -> None:
    assert isinstance(run.content, DbtBuild)
    times = [millis(at) for one in result.timing for at in (one.started_at, one.completed_at) if at]
    kind = node.config.materialized
    # As dbt's should_full_refresh(): the model's config overrules the flag.
    refreshed = run.content.full_refresh if node.config.full_refresh is None else node.config.full_refresh
    whole = kind in ("table", "view") or (kind == "incremental" and refreshed)
    # DBT_EMPTY and DBT_SAMPLE, if a step passes them on, build from a part of the parents.
    full = whole and not (flags.get("empty") or flags.get("sample"))
    if run.content.period:
        # A model that reads the period, perhaps through a macro, may have been built from those days alone.
        full = full and kind != "incremental" and not _reads_period(node, macros)
    how = f"built {asset.dbt_id} ({kind}{', with a full refresh' if kind == 'incremental' and refreshed else ''})"
    run.rebuilt(asset.urn, full=full, how=how, started=min(times, default=None), ended=max(times, default=None))

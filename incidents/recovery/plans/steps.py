"""The types of effect in a `recover` plan, one for each kind of step."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from incidents.core.plans import Content, Wording
from incidents.policy import Policy
from incidents.policy.steps import Step
from incidents.recovery.plans.periods import Period
from lineage.core.snapshot import Asset
from lineage.gateways.backups.scopes import Scope

MODEL = re.compile(r"model\.(\w+)\.(\w[\w-]*)(\.v[\w.]+)?")
# Ends the error of a step that was refused because its plan is out of date.
PLAN_AGAIN = "Plan again."


class Repaired(msgspec.Struct, frozen=True):
    urn: str
    aliases: tuple[str, ...] = ()
    dbt_id: str = ""

    @property
    def asset(self) -> Asset:
        return Asset(self.urn, self.aliases, dbt_id=self.dbt_id)


class StepContent(Content, frozen=True, kw_only=True):
    step: str
    # The digest of the step in the policy file.
    definition: str
    timeout_seconds: float
    # The held assets that it repairs. The first is the effect's target.
    assets: tuple[Repaired, ...]
    # What a backfill rebuilds. None for any other step.
    period: Period | None = None


class FurtherRepair(msgspec.Struct, frozen=True, kw_only=True):
    """The repair of another fault in the same table. Its fields are as in RestoreSnapshot."""

    snapshot: str
    taken_at: str
    checksum: str
    scope: Scope | None


class RestoreSnapshot(StepContent, frozen=True, kw_only=True):
    type = "restore_snapshot"
    wording = Wording(planned="Restore a snapshot of", done="Restored a snapshot of", detail="step")
    handler = "incidents.recovery.effects.restore_snapshot_handler"

    url: str
    warehouse: str
    table: str
    snapshot: str
    taken_at: str
    checksum: str
    rows_kept: int
    rows_discarded: int
    rows_brought_back: int
    # One checksum of all the rows to discard, and one of all the rows to bring back.
    discarded_checksum: str
    brought_back_checksum: str = ""
    # Which rows it may replace. None for the whole table.
    scope: Scope | None = None
    # These follow the first, in the same transaction. The counts above are of all together.
    further: tuple[FurtherRepair, ...] = ()
    # Sentences on what it cannot repair. Empty if nothing is known to be left.
    left_to_reload: str = ""

    @property
    def repairs(self) -> tuple["RestoreSnapshot | FurtherRepair", ...]:
        return (self, *self.further)


class DbtBuild(StepContent, frozen=True, kw_only=True):
    type = "dbt_build"
    wording = Wording(planned="Run dbt build for", done="Ran dbt build for", detail="step")
    handler = "incidents.recovery.effects.dbt_build_handler"

    # Empty for the dbt that is installed with Headwater.
    executable: str
    project_dir: str
    profiles_dir: str
    target: str
    select: tuple[str, ...]
    full_refresh: bool
    env: tuple[str, ...]


class AirflowRun(StepContent, frozen=True, kw_only=True):
    type = "airflow_run"
    wording = Wording(planned="Run an Airflow DAG for", done="Ran an Airflow DAG for", detail="step")
    handler = "incidents.recovery.effects.airflow_run_handler"

    url: str
    dag: str
    conf: dict[str, str]
    full_refresh: bool


class RunCommand(StepContent, frozen=True, kw_only=True):
    type = "run_command"
    wording = Wording(planned="Run a command for", done="Ran a command for", detail="step")
    handler = "incidents.recovery.effects.run_command_handler"

    arguments: tuple[str, ...]
    directory: str
    env: tuple[str, ...]
    full_refresh: bool


class RunSql(StepContent, frozen=True, kw_only=True):
    type = "run_sql"
    wording = Wording(planned="Run SQL for", done="Ran SQL for", detail="step")
    handler = "incidents.recovery.effects.run_sql_handler"

    url: str
    statements: tuple[str, ...]
    full_refresh: bool


def common_fields(policy: Policy, step: Step, assets: Sequence[Asset]) -> dict[str, Any]:
    """The fields of StepContent."""
    return {
        "step": step.name,
        "definition": step.digest,
        "timeout_seconds": (step.timeout or policy.limits.step_timeout).total_seconds(),
        "assets": tuple(Repaired(asset.urn, asset.aliases, asset.dbt_id) for asset in assets),
    }


def fixed_content(policy: Policy, step: Step, assets: Sequence[Asset], period: Period | None) -> StepContent | None:
    """The content of any step but a restore. It follows from the policy file, without reading the warehouse."""
    common = common_fields(policy, step, assets)
    common["period"] = period if step.backfill else None
    if dbt := step.dbt:
        return DbtBuild(
            **common,
            executable=dbt.executable,
            project_dir=dbt.project_dir,
            profiles_dir=dbt.profiles_dir or dbt.project_dir,
            target=dbt.target,
            select=dbt.select or tuple(filter(None, (selector(asset.dbt_id) for asset in assets))),
            full_refresh=dbt.full_refresh,
            env=dbt.env,
        )
    common["full_refresh"] = step.full_refresh
    if airflow := step.airflow:
        return AirflowRun(**common, url=airflow.url, dag=airflow.dag, conf=airflow.conf)
    if command := step.command:
        return RunCommand(**common, arguments=command.arguments, directory=command.directory, env=command.env)
    return RunSql(**common, url=step.sql.url, statements=step.sql.statements) if step.sql else None


def selector(dbt_id: str) -> str | None:
    """A dbt selector for exactly that model and its tests, or None if the id is not a model's.

    The id comes from the catalog, so it must not bring in dbt's `+`, `*` or spaces.
    """
    if not (model := MODEL.fullmatch(dbt_id)):
        return None
    package, name, version = model.groups()
    # A bare name would also select all of a folder that is called the same.
    return f"package:{package},resource_type:model," + (f"fqn:{name}{version}" if version else f"file:{name}")

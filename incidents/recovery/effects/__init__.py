"""Running recovery steps.

No step is safe to repeat. One that was interrupted is read back, or else left for a person to decide.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from approvals.handlers import Handler, Result
from approvals.models import Effect
from incidents.core.effects.context import SendContext
from incidents.models.steps import StepRun
from incidents.recovery.effects import airflow, dbt, processes
from incidents.recovery.effects.allowlist import require_allowed
from incidents.recovery.effects.run import DEAD_AFTER, NotAllowed, Run
from incidents.recovery.plans.steps import AirflowRun, DbtBuild, RestoreSnapshot, RunCommand, RunSql, StepContent


def restore_snapshot_handler(context: SendContext) -> Handler:
    return _step_handler(context, RestoreSnapshot, _restore)


def dbt_build_handler(context: SendContext) -> Handler:
    return _step_handler(context, DbtBuild, dbt.build)


def airflow_run_handler(context: SendContext) -> Handler:
    return _step_handler(context, AirflowRun, airflow.trigger)


def run_command_handler(context: SendContext) -> Handler:
    return _step_handler(context, RunCommand, processes.run_command)


def run_sql_handler(context: SendContext) -> Handler:
    return _step_handler(context, RunSql, _run_sql)


def _step_handler(context: SendContext, kind: type[StepContent], adapter: Callable[[Run], None]) -> Handler:
    policy = context.policy
    longest = max((step.timeout or policy.limits.step_timeout for step in policy.recovery.steps), default=timedelta(0))
    return Handler(
        send=partial(_send, kind, adapter),
        read_back=partial(_read_back, kind),
        timeout=DEAD_AFTER,
        linger=DEAD_AFTER,
        # Reading a restore back may take as long as the restore itself.
        patience=2 * longest,
        repeatable=False,
    )


def _send(kind: type[StepContent], adapter: Callable[[Run], None], effect: Effect) -> Result:
    content = kind.of(effect)
    policy, step = require_allowed(effect, content)
    run = Run.begin(policy, step, content, effect)
    with run.watched():
        adapter(run)
    return {name: run.record.facts[name] for name in ("replaced", "run_id") if name in run.record.facts}


def _read_back(kind: type[StepContent], effect: Effect) -> bool:
    record = StepRun.objects.filter(effect=effect).first()
    if record is None or record.outcome == StepRun.Outcome.FAILED:
        return False
    succeeded = record.outcome == StepRun.Outcome.SUCCEEDED
    # dbt and commands leave nothing to ask. Of the steps that succeeded, only a restore is checked again.
    if kind in (DbtBuild, RunCommand) or (succeeded and kind is not RestoreSnapshot):
        return succeeded
    content = kind.of(effect)
    try:
        policy, step = require_allowed(effect, content)
    except NotAllowed:
        # Without the step there are no credentials. A restore that succeeded compared checksums before its commit.
        return succeeded
    run = Run(policy, step, content, record)
    if kind is AirflowRun:
        return airflow.resume(run)
    from incidents.recovery.effects import restore, sql

    if not succeeded:
        sql.end_abandoned_session(run)
    return kind is RestoreSnapshot and restore.read_back(run)


# The warehouse drivers are large, and the worker that writes to DataHub loads this module too.
def _restore(run: Run) -> None:
    from incidents.recovery.effects import restore

    restore.restore(run)


def _run_sql(run: Run) -> None:
    from incidents.recovery.effects import sql

    sql.run_sql(run)

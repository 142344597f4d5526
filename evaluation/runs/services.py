"""Stored evaluations: starting one, working through it, and keeping one that the command line ran."""

import time
from collections.abc import Sequence

import msgspec
from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor, Channel
from approvals.errors import Conflict
from approvals.leases import Lease
from approvals.locks import lock
from approvals.roles import Role
from evaluation.metadata.grading.outcomes import Outcome
from evaluation.metadata.grading.report import Report, summarise
from evaluation.models import Run, RunState
from evaluation.tasks import EVALUATE

# After this many seconds a run goes to the back of its queue, so that an approved recovery waits for one case at most.
TURN_SECONDS = 2.0


@audit.atomic()
def start_run(actor: Actor, *, seed: int, cases: int) -> Run:
    require(actor, Role.RESPONDER, "evaluation.start", "evaluations")
    lock("evaluation")
    if Run.objects.filter(state=RunState.RUNNING).exists():
        refusal = Conflict("An evaluation is already running. Wait for it to finish.")
        raise audit.refuse(actor, "evaluation.start", "evaluations", refusal)
    run = Run.objects.create(seed=seed, cases=cases, started_by=actor.name)
    audit.record(actor, "evaluation.start", str(run), after={"seed": seed, "cases": cases})
    EVALUATE.enqueue(run.pk)
    return run


def take_turn(lease: Lease) -> None:
    """Runs the next few cases in this process, so that nothing outlives the lease, and a crash loses only those."""
    # Here, so that the web server loads neither the sandbox nor DataHub's SDK.
    from evaluation.metadata.grading.runner import run_case

    run = Run.objects.filter(pk=int(lease.key), state=RunState.RUNNING).first()
    if run is None:
        return
    until = time.monotonic() + TURN_SECONDS
    for number in range(len(run.outcomes) + 1, run.cases + 1):
        run.outcomes.append(msgspec.to_builtins(run_case(run.seed, number)))
        if time.monotonic() >= until:
            break
    with lease.finish():
        if len(run.outcomes) < run.cases:
            EVALUATE.enqueue(run.pk)
        else:
            run.state = RunState.DONE
            run.finished_at = timezone.now()
            audit.record(Actor.system(), "evaluation.finish", str(run), after={"met": report_of(run).met})
        run.save()


def fail_run(key: str, reason: str) -> None:
    running = Run.objects.filter(pk=int(key), state=RunState.RUNNING)
    if running.update(state=RunState.FAILED, error=reason, finished_at=timezone.now()):
        audit.record(Actor.system(), "evaluation.fail", f"evaluation:{key}", after={"reason": reason})


@audit.atomic()
def save_run(seed: int, outcomes: Sequence[Outcome]) -> Run:
    run = Run.objects.create(
        seed=seed,
        cases=len(outcomes),
        state=RunState.DONE,
        outcomes=msgspec.to_builtins(outcomes),
        started_by="the command line",
        finished_at=timezone.now(),
    )
    audit.record(Actor.system(Channel.CLI), "evaluation.save", str(run), after={"seed": seed, "cases": run.cases})
    return run


def report_of(run: Run) -> Report:
    return summarise(run.seed, msgspec.convert(run.outcomes, list[Outcome]))

"""A step while it runs: its record, its time limit, and the watch on its right to go on."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

import msgspec
from django.db import Error, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from approvals.canonical import storable_text
from approvals.locks import lock
from approvals.models import Effect, EffectState
from approvals.work import DATABASE_FAULTS, describe
from incidents.models.steps import StepRun
from incidents.policy import Policy
from incidents.policy.steps import Step
from incidents.recovery.effects.log import Log, secrets_in
from incidents.recovery.plans.steps import StepContent
from lineage.core.evidence import Evidence
from lineage.core.reproduce import show_plan
from lineage.core.times import iso, millis
from lineage.proof.result import Rebuild

logger = logging.getLogger(__name__)

BEAT_SECONDS = 1.0
# A step's processes are stopped once their worker has not reported for this long.
SILENCE_SECONDS = 20.0
# So a run that has been silent for this long is over.
DEAD_AFTER = timedelta(seconds=30)
# How long a step waits for another run of it to end. Longer than it takes to tell that one is dead.
TURN_SECONDS = 40.0
# How long a step waits for our own database to come back.
RECONNECT_SECONDS = 60.0


class StepFailed(Exception):
    code = "step_failed"


class NotAllowed(StepFailed):
    code = "step_not_allowed"


class StillRunning(StepFailed):
    code = "step_running"


class Stopped(StepFailed):
    code = "step_stopped"


class TimedOut(Stopped):
    code = "step_timeout"


def now() -> int:
    return millis(timezone.now())


def _reconnecting(write: Callable[[], object]) -> None:
    """A restart of our database must not cost a step that is not safe to repeat. `write` must be."""
    give_up = time.monotonic() + RECONNECT_SECONDS
    while True:
        try:
            write()
            return
        except DATABASE_FAULTS:
            connection.close()
            if time.monotonic() >= give_up:
                raise
            time.sleep(0.25)


class Run:
    def __init__(self, policy: Policy, step: Step, content: StepContent, record: StepRun) -> None:
        self.policy = policy
        self.step = step
        self.content = content
        self.record = record
        self.effect = record.effect
        self.log = Log(secrets_in(step.variables), record.log)
        self.started = millis(record.started_at)
        self.rebuilds: list[Rebuild] = []
        self.stop: Stopped | None = None
        self._deadline = time.monotonic() + content.timeout_seconds - (now() - self.started) / 1000
        self._logged = record.log
        self._interrupt: Callable[[], object] | None = None
        self._alive: Callable[[], object] | None = None
        self._hooks = threading.Lock()

    @classmethod
    def begin(cls, policy: Policy, step: Step, content: StepContent, effect: Effect) -> "Run":
        """Commits the record, so that an interruption shows."""
        give_up = time.monotonic() + TURN_SECONDS
        alive = StepRun.objects.filter(name=step.name, outcome=StepRun.Outcome.RUNNING, alive_at__gt=Now() - DEAD_AFTER)
        while True:
            with transaction.atomic():
                lock(f"step:{step.name}")
                if StepRun.objects.filter(effect=effect).exists():
                    raise StillRunning(f"{step.name} was already started for this plan, and is never run twice.")
                if (other := alive.first()) is None:
                    record = StepRun.objects.create(effect=effect, name=step.name, alive_at=Now())
                    return cls(policy, step, content, record)
            if time.monotonic() >= give_up:
                raise StillRunning(
                    f"Plan {other.effect.plan_id} is still running {step.name}. Retry when it has ended."
                )
            time.sleep(BEAT_SECONDS)

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    def check(self) -> None:
        """Call before each thing that cannot be undone. Raises unless the step may go on."""
        _reconnecting(self._report)
        if self.stop:
            raise self.stop

    def remember(self, **facts: object) -> None:
        self.record.facts = {**self.record.facts, **facts}
        _reconnecting(partial(self._row().update, facts=self.record.facts))

    def rebuilt(
        self, asset: str, *, full: bool, how: str, started: int | None = None, ended: int | None = None
    ) -> None:
        started = started or self.started
        ended = ended or now()
        evidence = Evidence(
            asset=asset,
            source=self.effect.type,
            field="outcome",
            observed=f"succeeded, from {iso(started)} to {iso(ended)}",
            expected="succeeded",
            reproduce=show_plan(self.effect.plan_id),
            summary=f"The step {self.step.name} of plan {self.effect.plan_id} {how}.",
            at=iso(ended),
        )
        self.rebuilds.append(Rebuild(asset=asset, started=started, ended=ended, full=full, evidence=evidence))

    def rebuilt_all(self, how: str, *, full: bool) -> None:
        for asset in self.content.assets:
            self.rebuilt(asset.urn, full=full, how=f"{how}{', a full refresh' if full else ''}")

    @contextmanager
    def stoppable(self, interrupt: Callable[[], object], alive: Callable[[], object] | None = None) -> Iterator[None]:
        """Another thread calls `interrupt` when the step must stop, and `alive` whenever it need not."""
        self._interrupt = interrupt
        self._alive = alive
        try:
            yield
        finally:
            with self._hooks:
                self._interrupt = self._alive = None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Reports while the block runs, and then records how it ended."""
        done = threading.Event()
        thread = threading.Thread(target=self._watch, args=(done,), name="step-watch", daemon=True)
        thread.start()
        try:
            yield
        except DATABASE_FAULTS:
            # Nothing can be recorded, so it will show as interrupted.
            raise
        except Exception as error:
            cause = self.stop or error
            if not hasattr(cause, "code"):
                logger.exception("The step %s failed.", self.step.name)
            failure = (type(cause) if isinstance(cause, StepFailed) else StepFailed)(self.log.redact(describe(cause)))
            self.end(StepRun.Outcome.FAILED, str(failure))
            raise failure from None
        else:
            self.end(StepRun.Outcome.SUCCEEDED, "The step succeeded.")
        finally:
            done.set()
            thread.join()

    def end(self, outcome: StepRun.Outcome, sentence: str) -> None:
        self.log.say(sentence)
        log = storable_text(self.log.text)
        rebuilds = msgspec.to_builtins(self.rebuilds)
        ended = {"outcome": outcome, "ended_at": timezone.now(), "log": log, "rebuilds": rebuilds}
        _reconnecting(partial(self._row().update, alive_at=Now(), **ended))

    def _row(self) -> QuerySet[StepRun]:
        return StepRun.objects.filter(pk=self.record.pk, outcome=StepRun.Outcome.RUNNING)

    def _report(self) -> None:
        if time.monotonic() >= self._deadline:
            limit = f"its time limit of {self.content.timeout_seconds:g} s"
            self.stop = self.stop or TimedOut(f"{self.step.name} was stopped at {limit}. Check what it did.")
        text = storable_text(self.log.text)
        self._row().update(alive_at=Now(), **({} if text == self._logged else {"log": text}))
        self._logged = text
        # A run that is taken up again to be read back may belong to an effect that is uncertain already.
        wanted = Effect.objects.filter(pk=self.effect.pk, state__in=(EffectState.SENDING, self.effect.state))
        if not wanted.exists():
            self.stop = self.stop or Stopped(f"{self.step.name} was stopped, as its plan no longer waits for it.")

    def _watch(self, done: threading.Event) -> None:
        while not done.wait(BEAT_SECONDS if self.stop else min(BEAT_SECONDS, max(self.remaining, 0.05))):
            reported = True
            try:
                self._report()
            except Error as error:
                logger.warning("Could not report on the step %s: %s", self.step.name, error)
                connection.close()
                reported = False
            with self._hooks, suppress(Exception):
                if self.stop and self._interrupt:
                    self._interrupt()
                elif reported and self._alive:
                    self._alive()
        connection.close()

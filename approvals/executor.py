"""The only way from a plan to a write. It trusts neither its message nor the plan's state."""

from collections.abc import Mapping
from functools import partial

from approvals import audit, targets, work
from approvals.actors import Actor
from approvals.canonical import canonical, storable
from approvals.decisions import RUN_PLAN, missing_approvals
from approvals.errors import Conflict
from approvals.handlers import Handler, Hooks, Result, Skip
from approvals.leases import Lease
from approvals.models import Effect, EffectState, Plan, PlanState, Verdict
from approvals.models.plans import hash_effects
from approvals.plans import expire, move
from approvals.work import ALWAYS_PASSING, Faults, NotYet, PassingFault, describe

SYSTEM = Actor.system()
RUNNABLE = (PlanState.APPROVED, PlanState.RUNNING)
LONGEST_RESULT = 8192


def run_plan(work_id: int, hooks: Hooks) -> None:
    """The body of the `headwater.run_plan` task. It may be called at any time, and any number of times."""
    work.run(
        RUN_PLAN,
        work_id,
        lambda lease: _Run(lease, hooks).execute(),
        give_up=partial(_give_up, hooks),
        passing=hooks.passing,
        patience=max((work.PATIENCE + each.timeout for each in hooks.handlers.values()), default=work.PATIENCE),
    )


class _Run:
    def __init__(self, lease: Lease, hooks: Hooks) -> None:
        self.lease, self.hooks = lease, hooks
        self.plan = Plan.objects.get(pk=int(lease.key))
        # What is sent is this copy, which each recheck holds against the digest.
        self.effects = list(self.plan.effects.all())
        self.effects_hash = hash_effects(self.effects)

    def execute(self) -> None:
        for effect in self.effects:
            if not effect.done and not self._apply(effect):
                return
        with self.lease.finish():
            plan = _lock(self.hooks, self.plan)
            if plan.state == PlanState.RUNNING and self._intact(plan):
                move(SYSTEM, plan, plan.finish)
                self.hooks.finished(plan)
            elif plan.state in RUNNABLE:
                _fail(self.hooks, plan, "The plan is not what was approved.")

    def _apply(self, effect: Effect) -> bool:
        """Whether to go on to the next effect."""
        if effect.attempts:
            if not self._admit(effect, sending=False):
                return False
            if self._confirm(effect):
                return True
            if not self._handler(effect).repeatable:
                error = Conflict(f"{effect} may have been interrupted, and is not safe to repeat. Check what it did.")
                self._settle(effect, EffectState.UNCERTAIN, error)
                raise error
        if not self._admit(effect, sending=True):
            return False
        self._send(effect)
        return True

    def _admit(self, effect: Effect, *, sending: bool) -> bool:
        """Recheck everything and take the target. When `sending`, commit the attempt, so that a crash shows."""
        with self.lease.commit():
            plan = _lock(self.hooks, self.plan)
            if plan.state not in RUNNABLE:
                error = Conflict(f"This plan is {plan.state}, so nothing was sent.")
                audit.refuse(SYSTEM, "plan.run", plan.key, error, topic=plan.topic)
                return False
            if self._end_if_void(plan, effect):
                return False
            if plan.state == PlanState.APPROVED:
                if earlier := Plan.objects.filter(subject=plan.subject, state=PlanState.RUNNING).first():
                    raise NotYet(f"Plan {earlier.pk} is still running.")
                move(SYSTEM, plan, plan.start)
            targets.acquire(self.lease, effect.target, self._handler(effect).timeout)
            effect.plan = plan
            if sending:
                effect.attempts += 1
                _store(effect, EffectState.SENDING)
        return True

    def _end_if_void(self, plan: Plan, effect: Effect) -> bool:
        if flaw := self._flaw(plan, effect):
            _fail(self.hooks, plan, flaw)
        elif plan.overdue:
            expire(plan)
            self.hooks.finished(plan)
        elif (objection := self.hooks.objection(plan)) is None:
            return False
        elif plan.state == PlanState.RUNNING:
            _fail(self.hooks, plan, objection)
        else:
            move(SYSTEM, plan, plan.supersede, objection)
            self.hooks.finished(plan)
        return True

    def _flaw(self, plan: Plan, effect: Effect) -> str | None:
        stored = Effect.objects.filter(pk=effect.pk).first()
        if not self._intact(plan) or stored is None or stored.proposed != effect.proposed:
            return "The plan is not what was approved: its content no longer matches its digest."
        if plan.decisions.filter(decision=Verdict.REJECT).exists():
            return "The plan was rejected."
        if missing := missing_approvals(plan):
            roles = " and ".join(f"{count} more {role}" for role, count in missing.items())
            return f"The plan needs the approval of {roles}. An approval counts only while its giver holds the role."
        if plan.state == PlanState.APPROVED:
            unknown = {each.type for each in self.effects}.difference(self.hooks.handlers)
            return f"This worker cannot perform {', '.join(sorted(unknown))}." if unknown else None
        return None

    def _intact(self, plan: Plan) -> bool:
        return plan.compute_digest(self.effects_hash) == plan.digest

    def _send(self, effect: Effect) -> None:
        """Returns only if the effect is done."""
        fault: Exception = PassingFault(f"{effect} was accepted, but reading it back does not show it.")
        passing: Faults = (*ALWAYS_PASSING, *self.hooks.passing)
        try:
            result = self._handler(effect).send(effect)
        except passing as error:
            # It may have arrived all the same.
            result, fault = None, error
        except Exception as error:
            self._settle(effect, EffectState.FAILED, error)
            raise
        if isinstance(result, Skip):
            effect.result = _merge(effect.result, {"skipped": result.reason})
            self._settle(effect, EffectState.SKIPPED)
            return
        effect.result = _merge(effect.result, result or {})
        if not self._confirm(effect):
            self._settle(effect, EffectState.UNCERTAIN, fault)
            raise fault

    def _confirm(self, effect: Effect) -> bool:
        try:
            seen = self._handler(effect).read_back(effect)
        except Exception as error:
            self._settle(effect, EffectState.UNCERTAIN, error)
            raise
        if isinstance(seen, Mapping):
            effect.result = _merge(effect.result, seen)
        elif seen is not True:
            return False
        self._settle(effect, EffectState.APPLIED)
        return True

    def _settle(self, effect: Effect, state: EffectState, error: Exception | None = None) -> None:
        with self.lease.commit(progress=error is None):
            linger = self._handler(effect).linger
            targets.release(self.lease, effect.target, settled=state != EffectState.UNCERTAIN, linger=linger)
            _store(effect, state, describe(error) if error else "")

    def _handler(self, effect: Effect) -> Handler:
        return self.hooks.handlers[effect.type]


def _lock(hooks: Hooks, plan: Plan) -> Plan:
    hooks.lock(plan)
    return Plan.objects.select_for_update(no_key=True).get(pk=plan.pk)


def _store(effect: Effect, state: EffectState, error: str = "") -> None:
    before = effect.state
    effect.state, effect.error = state.value, error
    effect.save(update_fields=["state", "attempts", "result", "error"])
    after = {name: getattr(effect, name) for name in ("state", "type", "target", "attempts", "result", "error")}
    plan = effect.plan
    audit.record(SYSTEM, f"effect.{state}", plan.key, topic=plan.topic, before={"state": before}, after=after)


def _merge(result: Result, more: Result) -> Result:
    merged: Result = storable({**result, **more})
    return merged if len(canonical(merged)) <= LONGEST_RESULT else {**result, "note": "The result is too long to keep."}


def _fail(hooks: Hooks, plan: Plan, reason: str) -> None:
    if plan.state == PlanState.RUNNING:
        for effect in plan.effects.filter(state=EffectState.SENDING):
            _store(effect, EffectState.UNCERTAIN, "The worker stopped before it could read this back.")
    move(SYSTEM, plan, plan.fail, reason)
    hooks.finished(plan)


def _give_up(hooks: Hooks, key: str, reason: str) -> None:
    plan = Plan.objects.filter(pk=int(key)).first() if key.isdecimal() else None
    if plan and (plan := _lock(hooks, plan)).state in RUNNABLE:
        _fail(hooks, plan, reason)

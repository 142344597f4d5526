"""The only way from a plan to a write. It trusts neither its message nor the plan's state."""

from collections.abc import Mapping, Sequence
from functools import partial

from approvals import audit, targets, work
from approvals.actors import Actor
from approvals.batches import add_result, batched, batches, store
from approvals.decisions import RUN_PLAN, missing_approvals
from approvals.errors import Conflict
from approvals.handlers import Hooks, Result, Skip
from approvals.leases import Lease, LeaseLost
from approvals.models import Effect, EffectState, Plan, PlanState, Verdict
from approvals.models.plans import hash_effects
from approvals.plans import RUNNABLE, expire, fail, move
from approvals.work import ALWAYS_PASSING, Faults, NotYet, PassingFault, describe

SYSTEM = Actor.system()

Batch = Sequence[Effect]


def run_plan(work_id: int, hooks: Hooks) -> None:
    """The body of the `headwater.run_plan` task. It may be called at any time, and any number of times."""
    longest = (work.PATIENCE + max(each.timeout, each.patience) for each in hooks.handlers.values())
    work.run(
        RUN_PLAN,
        work_id,
        lambda lease: _Run(lease, hooks).execute(),
        give_up=partial(_give_up, hooks),
        passing=hooks.passing,
        patience=max(longest, default=work.PATIENCE),
    )


class _Run:
    def __init__(self, lease: Lease, hooks: Hooks) -> None:
        self.lease = lease
        self.hooks = hooks
        self.handlers = {name: batched(handler) for name, handler in hooks.handlers.items()}
        self.plan = Plan.objects.get(pk=int(lease.key))
        # What is sent is this copy, which each recheck holds against the digest.
        self.effects = list(self.plan.effects.all())
        self.effects_hash = hash_effects(self.effects)
        self.fallback = [effect for effect in self.effects if effect.fallback]

    @property
    def falling_back(self) -> bool:
        """A running plan has a reason only once it has turned to its fallback."""
        return self.plan.state == PlanState.RUNNING and bool(self.plan.reason)

    def execute(self) -> None:
        if not self.falling_back and not self._attempt([effect for effect in self.effects if not effect.fallback]):
            return
        if self.falling_back and not self._apply_all(self.fallback):
            return
        with self.lease.finish():
            plan = _lock(self.hooks, self.plan)
            if plan.state not in RUNNABLE:
                return
            if plan.state != PlanState.RUNNING or not self._intact(plan):
                _fail(self.hooks, plan, "The plan is not what was approved.")
            elif plan.reason:
                _fail(self.hooks, plan, "Its fallback was applied.")
            else:
                for effect in self.fallback:
                    add_result(effect, {"skipped": "The plan did not need its fallback."})
                store(plan, self.fallback, EffectState.SKIPPED)
                move(SYSTEM, plan, plan.finish)
                self.hooks.finished(plan)

    def _attempt(self, effects: Sequence[Effect]) -> bool:
        """False if the plan has ended. A last failure turns a plan that has a fallback to it."""
        try:
            return self._apply_all(effects)
        except (LeaseLost, NotYet):
            raise
        except Exception as error:
            sent = any(effect.attempts for effect in effects)
            if not (self.fallback and sent and work.is_last(self.lease, error, self.hooks.passing)):
                raise
            with self.lease.commit(progress=True):
                self.plan = plan = _lock(self.hooks, self.plan)
                if plan.state != PlanState.RUNNING:
                    return False
                plan.reason = describe(error)
                plan.save(update_fields=["reason"])
                audit.record(SYSTEM, "plan.fall_back", plan.key, topic=plan.topic, after={"reason": plan.reason})
        return True

    def _apply_all(self, effects: Sequence[Effect]) -> bool:
        return all(map(self._apply, batches((effect for effect in effects if not effect.done), self.handlers)))

    def _apply(self, batch: Batch) -> bool:
        """Whether to go on to the next batch."""
        if tried := [effect for effect in batch if effect.attempts]:
            if not self._admit(tried, sending=False):
                return False
            if (unseen := self._confirm(tried)) and not self.handlers[batch[0].type].repeatable:
                error = Conflict(
                    f"{unseen[0]} may have been interrupted, and is not safe to repeat. Check what it did."
                )
                self._settle(unseen, EffectState.UNCERTAIN, error)
                raise error
        if rest := [effect for effect in batch if not effect.done]:
            if not self._admit(rest, sending=True):
                return False
            self._send(rest)
        return True

    def _admit(self, batch: Batch, *, sending: bool) -> bool:
        """Recheck everything and take the targets. When `sending`, commit the attempt, so that a crash shows."""
        with self.lease.commit():
            plan = _lock(self.hooks, self.plan)
            if plan.state not in RUNNABLE:
                error = Conflict(f"This plan is {plan.state}, so nothing was sent.")
                audit.refuse(SYSTEM, "plan.run", plan.key, error, topic=plan.topic)
                return False
            if self._end_if_void(plan, batch):
                return False
            if plan.state == PlanState.APPROVED:
                if earlier := Plan.objects.filter(subject=plan.subject, state=PlanState.RUNNING).first():
                    raise NotYet(f"Plan {earlier.pk} is still running.")
                move(SYSTEM, plan, plan.start)
                self.hooks.started(plan)
            targets.acquire(self.lease, [effect.target for effect in batch], self.handlers[batch[0].type].timeout)
            for effect in batch:
                effect.plan = plan
                effect.attempts += sending
            if sending:
                store(plan, batch, EffectState.SENDING)
        return True

    def _end_if_void(self, plan: Plan, batch: Batch) -> bool:
        if flaw := self._flaw(plan, batch):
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

    def _flaw(self, plan: Plan, batch: Batch) -> str | None:
        stored = Effect.objects.filter(pk__in=[effect.pk for effect in batch])
        if not self._intact(plan) or [one.proposed for one in stored] != [one.proposed for one in batch]:
            return "The plan is not what was approved: its content no longer matches its digest."
        if plan.decisions.filter(decision=Verdict.REJECT).exists():
            return "The plan was rejected."
        if missing := missing_approvals(plan):
            roles = " and ".join(f"{count} more {role}" for role, count in missing.items())
            return f"The plan needs the approval of {roles}. An approval counts only while its giver holds the role."
        if plan.state == PlanState.APPROVED:
            unknown = {each.type for each in self.effects}.difference(self.handlers)
            return f"This worker cannot perform {', '.join(sorted(unknown))}." if unknown else None
        return None

    def _intact(self, plan: Plan) -> bool:
        return plan.compute_digest(self.effects_hash) == plan.digest

    def _send(self, batch: Batch) -> None:
        """Returns only if every effect is done."""
        fault: Exception | None = None
        passing: Faults = (*ALWAYS_PASSING, *self.hooks.passing)
        results: Sequence[Result | Skip | None]
        try:
            results = self.handlers[batch[0].type].send(batch)
        except passing as error:
            # It may have arrived all the same.
            results = [None] * len(batch)
            fault = error
        except Exception as error:
            self._settle(batch, EffectState.FAILED, error)
            raise
        skipped = []
        for effect, result in zip(batch, results, strict=True):
            add_result(effect, {"skipped": result.reason} if isinstance(result, Skip) else result or {})
            skipped += [effect] if isinstance(result, Skip) else []
        self._settle(skipped, EffectState.SKIPPED)
        if unseen := self._confirm([effect for effect in batch if not effect.done]):
            fault = fault or PassingFault(f"{unseen[0]} was accepted, but reading it back does not show it.")
            self._settle(unseen, EffectState.UNCERTAIN, fault)
            raise fault

    def _confirm(self, batch: Batch) -> Batch:
        """Settles those that their targets show, and returns the others."""
        try:
            answers = self.handlers[batch[0].type].read_back(batch) if batch else ()
        except Exception as error:
            self._settle(batch, EffectState.UNCERTAIN, error)
            raise
        shown = []
        for effect, seen in zip(batch, answers, strict=True):
            if isinstance(seen, Mapping):
                add_result(effect, seen)
            shown += [effect] if seen is True or isinstance(seen, Mapping) else []
        self._settle(shown, EffectState.APPLIED)
        return [effect for effect in batch if not effect.done]

    def _settle(self, batch: Batch, state: EffectState, error: Exception | None = None) -> None:
        if not batch:
            return
        with self.lease.commit(progress=error is None):
            names = [effect.target for effect in batch]
            linger = self.handlers[batch[0].type].linger
            targets.release(self.lease, names, settled=state != EffectState.UNCERTAIN, linger=linger)
            store(self.plan, batch, state, describe(error) if error else "")


def _lock(hooks: Hooks, plan: Plan) -> Plan:
    hooks.lock(plan)
    return Plan.objects.select_for_update(no_key=True).get(pk=plan.pk)


def _fail(hooks: Hooks, plan: Plan, reason: str) -> None:
    fail(plan, reason)
    hooks.finished(plan)


def _give_up(hooks: Hooks, key: str, reason: str) -> None:
    plan = Plan.objects.filter(pk=int(key)).first() if key.isdecimal() else None
    if plan and (plan := _lock(hooks, plan)).state in RUNNABLE:
        _fail(hooks, plan, f"Its fallback failed too: {reason}" if plan.reason else reason)

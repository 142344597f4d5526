"""Effects that are sent together, and the record of what became of them. A lone effect is a batch of one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import canonical, storable
from approvals.handlers import BatchHandler, Handler, Result
from approvals.models import Effect, EffectState, Plan

LONGEST_RESULT = 8192


def batched(handler: Handler | BatchHandler) -> BatchHandler:
    if isinstance(handler, BatchHandler):
        return handler
    return BatchHandler(
        send=lambda effects: [handler.send(effects[0])],
        read_back=lambda effects: [handler.read_back(effects[0])],
        size=1,
        timeout=handler.timeout,
        patience=handler.patience,
        linger=handler.linger,
        repeatable=handler.repeatable,
    )


def batches(effects: Iterable[Effect], handlers: Mapping[str, BatchHandler]) -> Iterator[list[Effect]]:
    batch: dict[str, Effect] = {}
    for effect in effects:
        if batch:
            first = next(iter(batch.values()))
            size = handlers[first.type].size if first.type in handlers else 1
            if (first.type, first.content) != (effect.type, effect.content) or effect.target in batch:
                size = 0
            if len(batch) >= size:
                yield list(batch.values())
                batch = {}
        batch[effect.target] = effect
    if batch:
        yield list(batch.values())


def add_result(effect: Effect, more: Result) -> None:
    merged = storable({**effect.result, **more})
    too_long = len(canonical(merged)) > LONGEST_RESULT
    effect.result = {**effect.result, "note": "The result is too long to keep."} if too_long else merged


def store(plan: Plan, effects: Sequence[Effect], state: EffectState, error: str = "") -> None:
    """Effects that fared alike share one audit entry, which lists their `targets`."""
    alike = defaultdict(list)
    for effect in effects:
        alike[effect.state, effect.type, effect.attempts, canonical(effect.result)].append(effect)
        effect.state = state.value
        effect.error = error
    for (before, *_), group in alike.items():
        first = group[0]
        facts = {name: getattr(first, name) for name in ("state", "attempts", "result", "error")}
        Effect.objects.filter(pk__in=[effect.pk for effect in group]).update(**facts)
        facts |= {"type": first.type, "target": first.target}
        if len(group) > 1:
            facts["targets"] = [effect.target for effect in group]
        audit.record(
            Actor.system(), f"effect.{state}", plan.key, topic=plan.topic, before={"state": before}, after=facts
        )

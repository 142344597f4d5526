"""Trigger shapes. django-fsm guards only the instance in hand; these also stop raw SQL."""

from collections.abc import Mapping, Sequence

import pgtrigger


def refuse(name: str, operation: pgtrigger.Operation, *, when: str, message: str) -> pgtrigger.Trigger:
    """`when` is SQL over OLD and NEW. Unlike a trigger's own condition, it may hold a subquery."""
    func = f"IF {when} THEN RAISE EXCEPTION '{message}'; END IF; RETURN NEW;"
    return pgtrigger.Trigger(name=name, when=pgtrigger.Before, operation=operation, func=func)


def immutable(*, but: list[str]) -> pgtrigger.Trigger:
    """Covers columns added later too, since it names only those that may change."""
    mutable = "".join(f" - '{column}'" for column in but)
    return refuse(
        "immutable",
        pgtrigger.Update,
        when=f"to_jsonb(OLD){mutable} <> to_jsonb(NEW){mutable}",
        message="What was proposed or decided cannot be changed",
    )


def transitions(sources: Mapping[str, Sequence[str]]) -> pgtrigger.Trigger:
    """`sources` has each state, and those that it may follow."""
    moves = [(source, target) for target, earlier in sources.items() for source in earlier]
    return pgtrigger.FSM(name="transitions", field="state", transitions=moves)


def permanent() -> pgtrigger.Trigger:
    return pgtrigger.Protect(name="permanent", operation=pgtrigger.Delete)

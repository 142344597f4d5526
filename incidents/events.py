"""How an event is declared: the action that the audit log stores, and how a timeline words it.

Each feature declares its own in its `events` module, which `incidents.registry` imports.
"""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

Tone = Literal["neutral", "info", "good", "warn", "bad"]


class Variant(Struct, frozen=True, kw_only=True):
    """Other wording, for some entries of an event."""

    # Given the entry's `after`, and the number of the incident whose timeline shows it.
    when: Callable[[dict[str, Any], int | None], bool]
    text: str
    tone: Tone


class Event(Struct, frozen=True, kw_only=True):
    # May have the placeholders that `core.views.event_words.placeholders` fills in, such as {plan} and {assets}.
    text: str
    tone: Tone
    # The field of the entry's `after` that is shown under the text.
    detail: str
    # Completes "Refused an attempt to ...". By default, the last word of the action does.
    attempt: str
    variant: Variant | None
    # False if the entry that is always written beside it says the same.
    on_timeline: bool


# By action.
DECLARED: dict[str, Event] = {}


def declare(
    action: str,
    text: str,
    *,
    tone: Tone = "neutral",
    detail: str = "",
    attempt: str = "",
    variant: Variant | None = None,
    on_timeline: bool = True,
) -> str:
    """Returns the action, to pass to `audit.record`. It is stored in the audit log, so it never changes."""
    if action in DECLARED:
        raise ValueError(f"The event {action} is declared twice.")
    DECLARED[action] = Event(
        text=text, tone=tone, detail=detail, attempt=attempt, variant=variant, on_timeline=on_timeline
    )
    return action

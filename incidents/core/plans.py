"""How a type of effect is declared: what a plan stores for it, how it is worded, and what performs it."""

from typing import ClassVar, Self

import msgspec

from approvals.models import Effect
from approvals.plans import Change


class Wording(msgspec.Struct, frozen=True, kw_only=True):
    # What the effect will do, and what it did. The name of its target follows each.
    planned: str
    done: str
    # The field of the content that is shown under that sentence, if any.
    detail: str = ""


class Content(msgspec.Struct, frozen=True, kw_only=True):
    """Each subclass is a type of effect, and is listed in `incidents.registry`.

    Its fields are stored in plans, so add a field only with a default.
    """

    # Stored in plans and in the audit log, so it never changes.
    type: ClassVar[str]
    wording: ClassVar[Wording]
    # The dotted path of a function in an `effects` module, which takes a SendContext and returns a Handler.
    # It is a path so that code which makes or shows a plan does not import code that writes.
    handler: ClassVar[str]

    def on(self, target: str) -> Change:
        return Change(self.type, target, self)

    @classmethod
    def of(cls, effect: Effect) -> Self:
        return msgspec.convert(effect.content, cls)

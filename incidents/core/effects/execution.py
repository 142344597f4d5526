"""What the executor is handed: a handler for each type of effect, and the rules of each kind of plan."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.utils.module_loading import import_string

from approvals.handlers import BatchHandler, Handler, Hooks
from incidents.core.effects.context import SendContext
from incidents.core.services import plans
from incidents.registry import EFFECTS
from lineage.core.errors import CatalogUnavailable


def build_handlers(context: SendContext) -> dict[str, Handler | BatchHandler]:
    """By type of effect."""
    handlers = {}
    for content in EFFECTS:
        build_handler = import_string(content.handler)
        handlers[content.type] = build_handler(context)
    return handlers


@contextmanager
def hooks() -> Iterator[Hooks]:
    with closing(SendContext()) as context:
        yield Hooks(
            handlers=build_handlers(context),
            objection=plans.objection,
            started=plans.started,
            finished=plans.finished,
            lock=plans.lock_subject,
            retry_on=(CatalogUnavailable,),
        )

"""One note that Slack is down or throttling, so that every other task steps aside without calling it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from approvals.work import NotYet
from incidents.channels.slack.client import SlackError, Throttled, Unanswered
from incidents.models import Cursor

PAUSE = "slack:pause"
# The first is also the time that a post whose answer was lost gets to arrive, before it is looked for.
SECONDS = (10, 20, 40, 80, 160, 300)


@contextmanager
def calling_slack() -> Iterator[None]:
    """Raises NotYet in place of the block during a pause, and when the block's failure begins one."""
    note = Cursor.objects.filter(name=PAUSE).values_list("value", flat=True).first() or {}
    if (left := note.get("until", 0) - timezone.now().timestamp()) > 0:
        raise NotYet(note["reason"], timedelta(seconds=left))
    try:
        yield
    except (Throttled, Unanswered) as error:
        raise pause(error, note.get("faults", 0)) from None
    if note:
        Cursor.objects.filter(name=PAUSE, value=note).delete()


def pause(error: SlackError, faults: int = len(SECONDS)) -> NotYet:
    seconds = error.seconds if isinstance(error, Throttled) else SECONDS[min(faults, len(SECONDS) - 1)]
    faults = 0 if isinstance(error, Throttled) else faults + 1
    note = {"until": timezone.now().timestamp() + seconds, "reason": str(error), "faults": faults}
    Cursor.objects.update_or_create({"value": note}, name=PAUSE)
    # The others go first afterwards, in case the fault lies with this one message.
    return NotYet(str(error), timedelta(seconds=seconds) + settings.HEADWATER_SWEEP)

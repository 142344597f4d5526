"""When Slack is down or throttling us, one task starts a pause, and all others wait without calling Slack."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings

from approvals.work import NotYet
from incidents.integrations.slack.errors import SlackError, Throttled, Unanswered
from incidents.notifications.services.pauses import pause, paused, resume

NAME = "slack"
# A post that got no answer has this long to appear in Slack, before we look for it there.
GRACE = timedelta(seconds=10)


@contextmanager
def calling_slack() -> Iterator[None]:
    """Raises NotYet in place of the block during a pause, and when the block's failure begins one."""
    if wait := paused(NAME):
        raise wait
    try:
        yield
    except Throttled as error:
        raise start_pause(error, timedelta(seconds=error.seconds)) from None
    except Unanswered as error:
        raise start_pause(error) from None
    # Another worker may have begun one meanwhile.
    if not paused(NAME):
        resume(NAME)


def start_pause(error: SlackError, wait: timedelta | None = None) -> NotYet:
    length = pause(NAME, str(error), wait)
    # This task waits longer than the others, in case its own message caused the failure.
    return NotYet(str(error), (wait or max(length, GRACE)) + settings.HEADWATER_SWEEP)

"""Telling a storm of alerts from ordinary traffic, so that taking them in and paging come before all else."""

from datetime import datetime, timedelta

from django.utils import timezone

from approvals.work import NotYet
from incidents.models import Alert

# More alerts than this in a minute are a storm, in which each is only stored.
STORM = 50
MINUTE = timedelta(minutes=1)
# In a downpour that many arrive within seconds.
DOWNPOUR = timedelta(seconds=3)
LONGEST_YIELD = timedelta(minutes=2)


def is_storm(within: timedelta = MINUTE) -> bool:
    recent = Alert.objects.order_by("-pk").values_list("received_at", flat=True)[STORM - 1 : STORM]
    return any(at > timezone.now() - within for at in recent)


def yield_to_downpour(wanted_since: datetime) -> None:
    """For costly work that no page waits for."""
    if timezone.now() < wanted_since + LONGEST_YIELD and is_storm(DOWNPOUR):
        raise NotYet("Alerts are pouring in.", DOWNPOUR)

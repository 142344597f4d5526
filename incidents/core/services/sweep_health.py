"""Whether the sweep completes. Without it no lost message is resent and no channel is told anything."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from incidents.models import Cursor


def note_sweep() -> None:
    Cursor.objects.update_or_create(name="sweep")


def max_sweep_age() -> timedelta:
    """How long ago the last sweep may have ended before the sweep counts as stopped."""
    interval: timedelta = settings.HEADWATER_SWEEP
    return max(timedelta(minutes=1), 5 * interval)


def is_sweeping() -> bool:
    return Cursor.objects.filter(name="sweep", changed_at__gt=timezone.now() - max_sweep_age()).exists()

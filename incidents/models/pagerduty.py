from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models import Plan, User
from incidents.models.alerts import Alert

# Identifies a webhook about one of our own pages, which must never become an alert.
DEDUP_PREFIX = "headwater-"
KEY_PREFIX = "page:"


class Page(models.Model):
    """A PagerDuty incident that is kept in sync: one that Headwater triggered, or one that came by webhook."""

    class Status(models.TextChoices):
        # Stored before it is sent, so that its webhook finds it.
        UNSENT = "unsent"
        TRIGGERED = "triggered"
        ACKNOWLEDGED = "acknowledged"
        RESOLVED = "resolved"

    # If Headwater triggered it: what it is about, and the plan if it is an escalation.
    topic = models.CharField(max_length=64, blank=True, db_index=True)
    plan = models.OneToOneField(Plan, models.PROTECT, null=True, related_name="+")
    dedup_key = models.CharField(max_length=255, blank=True)
    title = models.TextField(blank=True)
    # The environment variable that holds its routing key. With none, only REST can change it.
    key_variable = models.TextField(blank=True)

    # If it came by webhook: its latest alert, which merges and splits carry from incident to incident.
    alert = models.ForeignKey(Alert, models.PROTECT, null=True, related_name="+")
    firing = models.BooleanField(default=False)

    # PagerDuty's id. Incidents that were merged there share one.
    remote_id = models.CharField(max_length=64, blank=True, db_index=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.UNSENT)
    changed_at = models.DateTimeField(default=timezone.now)
    # Events that occurred before this are out of date.
    heard_at = models.DateTimeField(null=True)
    # Who gave it this status in PagerDuty, until the incident has followed.
    moved_by = models.TextField(blank=True)
    error = models.TextField(blank=True)
    failing_since = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dedup_key"], condition=~Q(dedup_key=""), name="page_once")]

    def __str__(self) -> str:
        return f"page {self.pk}"

    @property
    def key(self) -> str:
        return f"{KEY_PREFIX}{self.pk}"

    @property
    def is_open(self) -> bool:
        return self.status in (self.Status.TRIGGERED, self.Status.ACKNOWLEDGED)


class PageNote(models.Model):
    page = models.ForeignKey(Page, models.PROTECT, related_name="notes")
    # What it reports. It is unique within the page, so that no note is added twice.
    about = models.CharField(max_length=100)
    content = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    # A request that timed out may have added it.
    tried = models.BooleanField(default=False)
    done = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    failing_since = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["page", "about"], name="page_note_once")]

    def __str__(self) -> str:
        return f"note {self.pk}"


class PagerDutyLink(models.Model):
    """A user asks for a code, a PagerDuty user writes it in a note, and the user confirms that this was they."""

    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    code_hash = models.CharField(max_length=64, blank=True)
    asked_at = models.DateTimeField(default=timezone.now)
    remote_id = models.CharField(max_length=64, blank=True)
    remote_name = models.TextField(blank=True)
    confirmed = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["remote_id"], condition=Q(confirmed=True), name="pagerduty_user_once")
        ]

    def __str__(self) -> str:
        return f"PagerDuty link {self.pk}"

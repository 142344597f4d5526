from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from approvals.models import Plan


class Letter(models.Model):
    """An email, stored before it is sent."""

    topic = models.CharField(max_length=64)
    # What it reports. It is unique within the topic, so that nothing is emailed twice.
    about = models.CharField(max_length=100)
    # For a status update: a digest of the state that it reported.
    standing = models.CharField(max_length=64, blank=True)
    # The plans whose approval it asks for.
    plans = ArrayField(models.BigIntegerField(), default=list)
    message_id = models.TextField()
    subject = models.TextField()
    body = models.TextField()
    to = ArrayField(models.TextField())
    # The recipients that the mail server has neither accepted nor refused yet.
    waiting = ArrayField(models.TextField())
    created_at = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "about"], name="letter_once")]

    def __str__(self) -> str:
        return f"letter {self.pk}"


class Reminder(models.Model):
    """What has been done about a plan that waits."""

    plan = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="reminder")
    count = models.PositiveIntegerField(default=0)
    reminded_at = models.DateTimeField(null=True)
    escalated_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"reminders of plan {self.pk}"

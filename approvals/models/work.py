from django.db import models
from django.db.models import Q

from approvals.models.audit import KEY_LENGTH


class WorkState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


OPEN_WORK = Q(state__in=[WorkState.QUEUED.value, WorkState.RUNNING.value])


class Work(models.Model):
    """One task for one key. Its times come from the database's clock, the only one that all machines share."""

    task = models.CharField(max_length=60)
    key = models.CharField(max_length=KEY_LENGTH)
    queue = models.CharField(max_length=32)
    state = models.CharField(max_length=16, choices=WorkState, default=WorkState.QUEUED)
    # When a worker may claim it: the end of the backoff if queued, of the lease if running.
    due_at = models.DateTimeField()
    # Grows with each claim, so that an earlier holder's writes match nothing.
    fence = models.BigIntegerField(default=0)
    attempts = models.IntegerField(default=0)
    # It was asked for while running, perhaps after the run had read its input.
    again = models.BooleanField(default=False)
    # When its message was last sent; empty if one still has to be sent.
    sent_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    # The progress that its current run has reported.
    steps = models.JSONField(db_default=[])

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "key"], name="work_once_per_task_and_key")]
        indexes = [models.Index(fields=["due_at"], condition=OPEN_WORK, name="work_due")]

    def __str__(self) -> str:
        return f"{self.task}({self.key})"


class TargetLease(models.Model):
    """The right to write to one target."""

    # A hash, since a target may be too long to index.
    target = models.CharField(max_length=64, primary_key=True)
    work = models.ForeignKey(Work, models.CASCADE, related_name="+")
    # The claim under which a call is in progress; empty once that call has returned.
    fence = models.BigIntegerField(null=True)
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"lease on {self.target}"

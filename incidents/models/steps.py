from django.db import models
from django.utils import timezone

from approvals.models import Effect


class StepRun(models.Model):
    """The one run of a recovery step. It is committed before the step starts, so an interruption shows."""

    class Outcome(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    effect = models.OneToOneField(Effect, models.PROTECT, related_name="run")
    name = models.TextField()
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.RUNNING)
    started_at = models.DateTimeField(default=timezone.now)
    # When its worker last reported.
    alive_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    log = models.TextField(blank=True)
    # What its adapter must remember to read it back, such as the id of an Airflow run.
    facts = models.JSONField(default=dict)
    # A list of `Rebuild`.
    rebuilds = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"the run of {self.name}"

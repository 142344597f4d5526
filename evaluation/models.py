from django.db import models
from django.db.models import Q


class RunState(models.TextChoices):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Run(models.Model):
    """An evaluation of cases 1 to `cases`. The answers are kept, and the scores computed from them when shown."""

    seed = models.PositiveIntegerField()
    cases = models.PositiveIntegerField()
    state = models.CharField(max_length=16, choices=RunState, default=RunState.RUNNING)
    outcomes = models.JSONField(default=list)
    error = models.TextField(blank=True)
    started_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["state"], condition=Q(state="running"), name="one_evaluation_at_a_time")
        ]

    def __str__(self) -> str:
        return f"evaluation:{self.pk}"

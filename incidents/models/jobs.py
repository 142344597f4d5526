from django.db import models
from django.utils import timezone

from approvals.models import Plan


class Job(models.Model):
    """Slow work about one named asset, which its asker polls. It may end in a plan."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    given = models.TextField()
    resolved_as = models.TextField(blank=True)
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    result = models.JSONField(null=True)
    # Why it failed: `{code, message}`, and `candidates` for an ambiguous name.
    error = models.JSONField(null=True)
    plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+")
    asked_by = models.TextField()
    # The user whose session or personal token asked, and who may not approve the plan.
    requester = models.BigIntegerField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def requesters(self) -> frozenset[int]:
        return frozenset() if self.requester is None else frozenset([self.requester])

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Watch(models.Model):
    """The last run of a watch that the policy file declares."""

    key = models.CharField(max_length=32, unique=True)
    label = models.TextField()
    asked_at = models.DateTimeField(null=True)
    ran_at = models.DateTimeField(null=True)
    # A verdict, or "failed".
    outcome = models.TextField(blank=True)
    summary = models.TextField(blank=True)
    # The causes that it has reported and that are still there. One that goes and comes back is new again.
    causes = ArrayField(models.TextField(), default=list)

    def __str__(self) -> str:
        return f"the watch on {self.label}"

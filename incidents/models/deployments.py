from django.contrib.postgres.indexes import HashIndex
from django.db import models
from django.utils import timezone

from approvals.models.triggers import immutable, permanent


class DeploymentReport(models.Model):
    """A serving system's report of the model that it serves."""

    deployment = models.TextField()
    # As the sender spelt it.
    model = models.TextField()
    sender = models.TextField()
    received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [HashIndex(fields=["deployment"])]
        triggers = [immutable(but=[]), permanent()]

    def __str__(self) -> str:
        return f"deployment report {self.pk}"

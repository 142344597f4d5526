from django.db import models
from django.utils import timezone

from approvals.models.triggers import immutable, permanent
from incidents.models.incidents import Incident


class Comment(models.Model):
    incident = models.ForeignKey(Incident, models.PROTECT, related_name="comments")
    author = models.TextField()
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        triggers = [immutable(but=[]), permanent()]

    def __str__(self) -> str:
        return f"comment {self.pk}"

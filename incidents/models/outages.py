from django.db import models
from django.db.models import Q, Value
from django.utils import timezone

KEY_PREFIX = "outage:"


class Outage(models.Model):
    """A period in which DataHub could not be reached. It pages once, however many alerts wait for it to end."""

    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    reason = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(Value(1), condition=Q(ended_at=None), name="one_outage_at_a_time")]

    def __str__(self) -> str:
        return f"outage {self.pk}"

    @property
    def key(self) -> str:
        return f"{KEY_PREFIX}{self.pk}"

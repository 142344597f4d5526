from django.db import models
from django.db.models import Q
from django.utils import timezone

from incidents.models.incidents import Incident


class Alert(models.Model):
    class Status(models.TextChoices):
        FIRING = "firing"
        RESOLVED = "resolved"

    incident = models.ForeignKey(Incident, models.PROTECT, null=True, related_name="alerts")
    sender = models.TextField()
    # The sender's own id for it.
    external_id = models.CharField(max_length=500, blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.FIRING)
    asset = models.TextField()
    column = models.TextField(blank=True)
    kind = models.TextField(blank=True)
    at = models.DateTimeField(null=True)
    title = models.TextField(blank=True)
    message = models.TextField(blank=True)
    url = models.TextField(blank=True)
    received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["sender", "external_id", "status"], condition=~Q(external_id=""), name="alert_once"
            )
        ]

    def __str__(self) -> str:
        return f"alert {self.pk}"

    @property
    def key(self) -> str:
        return f"alert:{self.pk}"

from django.db import models
from django.db.models import Q
from django.utils import timezone


class Delivery(models.Model):
    """What another system sent, stored before it is acknowledged and read afterwards by a worker."""

    class State(models.TextChoices):
        NEW = "new"
        READ = "read"
        FAILED = "failed"

    source = models.CharField(max_length=32)
    # A digest of the sender's id for it, or of its body.
    key = models.CharField(max_length=64)
    # The task that reads it, and its queue.
    task = models.CharField(max_length=60)
    queue = models.CharField(max_length=32)
    sender = models.TextField()
    user_id = models.BigIntegerField(null=True)
    # Emptied once it is read, since it can be large and can hold row values.
    body = models.BinaryField()
    received_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=16, choices=State, default=State.NEW)
    # What came of it, for its sender and for people.
    result = models.JSONField(default=dict)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "key"], name="delivery_once")]
        indexes = [
            models.Index(fields=["id"], condition=Q(state="failed"), name="delivery_failed"),
            models.Index(fields=["id"], condition=Q(state="new"), name="delivery_new"),
        ]

    def __str__(self) -> str:
        return f"delivery {self.pk}"


class Cursor(models.Model):
    """How far something has got, such as the reading of an event stream."""

    name = models.CharField(primary_key=True, max_length=200)
    value = models.JSONField(default=dict)
    changed_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"cursor {self.name}"

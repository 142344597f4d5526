from django.db import models
from django.utils import timezone


class IdempotencyKey(models.Model):
    # Of the caller and their key together.
    digest = models.CharField(primary_key=True, max_length=64)
    request_digest = models.CharField(max_length=64)
    created_id = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"idempotency key {self.digest}"

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import HashIndex
from django.db import models


class ProbeRecord(models.Model):
    """A probe's figures, kept as history. Snapshots hold their own copies, so old rows can go."""

    asset = models.TextField()
    at = models.DateTimeField(db_index=True)
    result = models.JSONField()
    # The times, in milliseconds, of the later probes within a month of it that gave the same figures.
    repeated_at = ArrayField(models.BigIntegerField(), default=list, db_default=[])

    class Meta:
        indexes = [HashIndex(fields=["asset"])]

    def __str__(self) -> str:
        return f"probe {self.pk}"


class ProbeBudget(models.Model):
    warehouse = models.TextField()
    day = models.DateField()
    spent = models.PositiveIntegerField(default=0)
    # The part of `spent` that went to watches.
    spent_by_watches = models.PositiveIntegerField(db_default=0, default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["warehouse", "day"], name="one_budget_a_day")]

    def __str__(self) -> str:
        return f"{self.spent} probes of {self.warehouse} on {self.day}"

from functools import cached_property

import msgspec
from django.db import models
from django.utils import timezone

from incidents.models.incidents import Incident
from lineage.impact.result import Impact


class ImpactRecord(models.Model):
    """What an incident's causes had reached when they were found."""

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="impacts")
    result = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"impact {self.pk}"

    @cached_property
    def value(self) -> Impact:
        return msgspec.convert(self.result, Impact)

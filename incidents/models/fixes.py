from functools import cached_property

import msgspec
from django.db import models
from django.utils import timezone

from incidents.models.diagnoses import DiagnosisRecord
from incidents.models.incidents import Incident
from lineage.fixes.result import Fix


class FixRecord(models.Model):
    """What came of drafting a fix for one diagnosis: a diff, or why there is none."""

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="fixes")
    diagnosis = models.ForeignKey(DiagnosisRecord, models.PROTECT, related_name="fixes")
    result = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"fix {self.pk}"

    @cached_property
    def value(self) -> Fix:
        return msgspec.convert(self.result, Fix)

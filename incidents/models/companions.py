"""What is made from a finished diagnosis for people to look at. No verdict, hold or plan reads it."""

from django.db import models
from django.utils import timezone

from incidents.models.diagnoses import DiagnosisRecord


class Illustration(models.Model):
    """Its graph and its charts, drawn by a worker from the snapshot. It can be deleted, and is then drawn again."""

    diagnosis = models.OneToOneField(DiagnosisRecord, models.PROTECT, related_name="illustration")
    result = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"illustration of diagnosis {self.diagnosis_id}"


class Assistance(models.Model):
    """Prose about it, from a language model or from a template."""

    diagnosis = models.OneToOneField(DiagnosisRecord, models.PROTECT, related_name="assistance")
    result = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"assistance with diagnosis {self.diagnosis_id}"

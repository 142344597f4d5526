"""What the search indexes hold. Core Postgres has no index for substrings, so a migration defines two functions."""

from django.contrib.postgres.fields import ArrayField
from django.db.models import Func, IntegerField

TEXTS = ("title", "given", "asset", "column", "summary", "opened_by", "acknowledged_by")


def incident_trigrams() -> Func:
    """Every run of three bytes in its texts and causes, in upper case."""
    return Func(*TEXTS, "causes", function="headwater_incident_trigrams", output_field=ArrayField(IntegerField()))

from django.contrib.postgres.indexes import HashIndex
from django.db import models


class SqlText(models.Model):
    """A model's template or compiled SQL. Each distinct text is stored once."""

    digest = models.CharField(primary_key=True, max_length=64)
    text = models.TextField()

    def __str__(self) -> str:
        return f"SQL {self.digest[:12]}"


class SqlRecord(models.Model):
    """A period in which a table had the same SQL whenever it was seen."""

    # The asset's URN; or, from a manifest, the model's dbt id.
    subject = models.TextField()
    # From a manifest: the table that was built, which tells one dbt target from another.
    table = models.TextField(blank=True)
    source = models.CharField(max_length=16)
    sql = models.ForeignKey(SqlText, models.PROTECT, related_name="+")
    template = models.ForeignKey(SqlText, models.PROTECT, related_name="+")
    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField(db_index=True)
    reproduce = models.TextField(blank=True)
    actor = models.TextField(blank=True)

    class Meta:
        indexes = [HashIndex(fields=["subject"], name="sql_record_subject")]

    def __str__(self) -> str:
        return f"SQL record {self.pk}"


class MonitorRule(models.Model):
    """What the dbt test behind a series of alerts demands, so that a diagnosis can repeat it on other tables."""

    series = models.CharField(primary_key=True, max_length=64)
    rule = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"rule of {self.series}"

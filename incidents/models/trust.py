from functools import cached_property

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, HashIndex
from django.db import models
from django.utils import timezone

from incidents.models.diagnoses import StoredSnapshot
from incidents.models.jobs import Job
from lineage.trust.result import Trust


class TrustAsset(models.Model):
    """An asset that has been graded."""

    urn = models.TextField()
    # Its URN and its aliases.
    urns = ArrayField(models.TextField(), default=list)
    name = models.TextField()
    type = models.TextField()
    owners = ArrayField(models.TextField(), default=list)
    domains = ArrayField(models.TextField(), default=list)
    latest = models.ForeignKey("TrustGrade", models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = [HashIndex(fields=["urn"]), GinIndex(fields=["urns"])]
        # A URN can be too long for a B-tree.
        constraints = [models.UniqueConstraint(models.Func("urn", function="md5"), name="one_row_per_graded_asset")]

    def __str__(self) -> str:
        return f"the trust in {self.urn}"

    @property
    def key(self) -> str:
        return f"trust:{self.pk}"


class TrustBatch(Job):
    """Many assets, graded a step at a time. `given` is the selection in words."""

    selection = models.JSONField()
    # Null until they are listed. The first `position` of them are done.
    urns = ArrayField(models.TextField(), null=True)
    total = models.PositiveIntegerField(null=True)
    position = models.PositiveIntegerField(default=0)
    # It is the one batch that may read the catalog now. This counts only while its work's lease lasts.
    reading = models.BooleanField(default=False)
    stepped_at = models.DateTimeField(default=timezone.now)
    # Why its plan may no longer run.
    outdated = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"trust batch {self.pk}"

    @property
    def key(self) -> str:
        return f"trust-batch:{self.pk}"


class TrustGrade(Job):
    asset = models.ForeignKey(TrustAsset, models.PROTECT, null=True, related_name="grades")
    batch = models.ForeignKey(TrustBatch, models.PROTECT, null=True, related_name="grades")
    snapshot = models.ForeignKey(StoredSnapshot, models.PROTECT, null=True, related_name="+")
    policy = models.JSONField(null=True)
    # When the catalog was read.
    at = models.DateTimeField(null=True)
    # From the result, so that lists need not read it.
    score = models.PositiveSmallIntegerField(null=True)
    grade = models.CharField(max_length=1, blank=True)
    unverified = models.BooleanField(null=True)
    upstream = models.PositiveIntegerField(null=True)
    fix_first = models.TextField(blank=True)
    gain = models.PositiveSmallIntegerField(default=0)
    # The lines that are published with the letter.
    basis = ArrayField(models.TextField(), default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "asset"], name="graded_once_a_batch")]

    def __str__(self) -> str:
        return f"trust grade {self.pk}"

    @property
    def key(self) -> str:
        return f"trust-grade:{self.pk}"

    @cached_property
    def value(self) -> Trust:
        return msgspec.convert(self.result, Trust)

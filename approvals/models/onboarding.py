from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from approvals.models.people import User


class Identity(models.Model):
    """Who an account is at the single sign-on provider. Names and addresses change hands; a subject does not."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    # When the provider last vouched for the person and their groups.
    confirmed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_per_subject")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Invitation(models.Model):
    """The account is made when this is accepted. Accepting or revoking deletes it; the audit log remembers."""

    username = models.CharField(max_length=150)
    email = models.CharField(max_length=254, blank=True)
    roles = ArrayField(models.CharField(max_length=32))
    invited_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    secret_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"invitation of {self.username}"

    @property
    def key(self) -> str:
        return f"invitation:{self.pk}"

    @property
    def topic(self) -> str:
        return f"user:{self.username}"

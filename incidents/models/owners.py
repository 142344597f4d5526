from django.contrib.postgres.fields import ArrayField
from django.db import models

from approvals.models import User


class OwnerChoice(models.Model):
    """The DataHub users and groups that a person says they answer for. It orders their home page and grants nothing."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    owners = ArrayField(models.TextField(), default=list)

    def __str__(self) -> str:
        return f"the owners of user {self.user_id}"

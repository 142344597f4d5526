"""Messages sent to Slack, requests received from it, and the links between Slack accounts and users."""

import uuid

from django.db import models
from django.utils import timezone

from approvals.models import User
from incidents.models.alerts import Alert


class SlackMessage(models.Model):
    """One message of a topic's thread in one channel. The row is written before the message is sent."""

    HEAD = "head"

    topic = models.CharField(max_length=64)
    # The channel as the policy names it.
    route = models.TextField()
    # HEAD, `plan:N`, or `entry:N` for a reply that tells of an audit entry.
    name = models.CharField(max_length=64)
    # Travels in the message's metadata, by which a post whose answer was lost is found.
    uid = models.UUIDField(default=uuid.uuid4)
    created_at = models.DateTimeField(default=timezone.now)

    # Slack's own ids, once it has answered.
    channel = models.TextField(blank=True)
    ts = models.TextField(blank=True)
    # Of the content that it shows; empty if that is not known.
    digest = models.CharField(max_length=64, blank=True)
    # Its content will not change again.
    final = models.BooleanField(default=False)
    # When a post began that may have arrived.
    unsure_since = models.DateTimeField(null=True)
    faults = models.PositiveIntegerField(default=0)
    # The last refusal: why, when, and of which content.
    error = models.TextField(blank=True)
    refused_at = models.DateTimeField(null=True)
    refused_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "route", "name"], name="slack_message_once")]

    def __str__(self) -> str:
        return f"{self.name} of {self.topic} in {self.route}"


class SlackRequest(models.Model):
    """A command, a click or a submitted dialog. The row is kept, so that a replayed request is recognized."""

    key = models.CharField(max_length=64, unique=True)
    received_at = models.DateTimeField(default=timezone.now)
    # Both are emptied at the end: the body holds an address that can post to the channel.
    body = models.JSONField(null=True)
    # Set in the transaction that carries the request out or refuses it.
    outcome = models.JSONField(null=True)
    alert = models.ForeignKey(Alert, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return f"Slack request {self.pk}"


class SlackAccount(models.Model):
    team = models.CharField(max_length=64)
    member = models.CharField(max_length=64)
    # As Slack gave them. They are for people to read, and never identify anyone.
    name = models.TextField()
    workspace = models.TextField()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["team", "member"], name="%(class)s_once")]

    def __str__(self) -> str:
        return f"{self.team}/{self.member}"


class SlackLink(SlackAccount):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)


class SlackOffer(SlackAccount):
    """The one-time address at which a Slack account can be linked. Using it deletes it."""

    secret_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

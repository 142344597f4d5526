from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.api.base import IDEMPOTENCY_KEY, Readable, optional
from incidents.models import Alert
from incidents.services.alerts import Incoming, receive_alert
from lineage.core.kinds import Kind


class NewAlertSerializer(serializers.Serializer[Any]):
    asset = serializers.CharField(allow_blank=True, help_text="A URN, DataHub URL, table name, dbt id or dag.task.")
    column = optional(500)
    kind = optional(100, f"One of {', '.join(Kind)} makes the alert evidence. Any other is kept as a label.")
    at = serializers.DateTimeField(required=False, help_text="When it was seen. Without a zone, UTC.")
    title = optional(1000)
    message = optional(100_000)
    url = optional(2000, "A link to the alert in its own system.")
    id = optional(500, "The sender's id. A repeat with the same status is ignored.")
    status = optional(16, "firing (the default) or resolved.")

    def validate_kind(self, kind: str) -> str:
        known = kind.lower().replace("-", "_").replace(" ", "_")
        return known if known in list(Kind) else kind

    def validate_status(self, status: str) -> str:
        if status.lower() not in ("", *Alert.Status.values):
            raise serializers.ValidationError("Must be firing or resolved.")
        return status.lower() or Alert.Status.FIRING

    def validate_url(self, url: str) -> str:
        if url and not url.lower().startswith(("http://", "https://")):
            raise serializers.ValidationError("Must start with http:// or https://.")
        return url


class AlertSerializer(serializers.ModelSerializer[Alert]):
    class Meta:
        model = Alert
        fields = (
            *("id", "incident", "asset", "column", "kind", "at", "title", "message", "url", "status"),
            *("sender", "external_id", "received_at"),
        )
        read_only_fields = fields


class Alerts(Readable):
    noun = "alert"
    queryset = Alert.objects.all()
    serializer_class = AlertSerializer

    @extend_schema(request=NewAlertSerializer, responses={201: AlertSerializer}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Store an alert. It joins the asset's unresolved incident or opens one; poll that for the diagnosis."""
        incoming = Incoming(**self.parsed(NewAlertSerializer))
        return self.one(self.create_once(lambda: receive_alert(self.actor, incoming).pk), 201)

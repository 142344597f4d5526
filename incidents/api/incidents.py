from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.actors import Actor
from approvals.models import Plan
from incidents.api.base import IDEMPOTENCY_KEY, Readable, optional
from incidents.api.plans import Plans, PlanSerializer
from incidents.models import Incident, State
from incidents.services import incidents
from incidents.services.lookup import look_up

NULLABLE_DIAGNOSIS = {"oneOf": [{"$ref": "#/components/schemas/Diagnosis"}, {"type": "null"}]}


class FailureSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class IncidentSerializer(serializers.ModelSerializer[Incident]):
    title = serializers.CharField(source="name")
    column = serializers.SerializerMethodField()
    error = serializers.SerializerMethodField(help_text="Why it failed, or why its diagnosis is being tried again.")
    diagnosis = serializers.SerializerMethodField(help_text="The latest.")
    plans = serializers.SerializerMethodField(help_text="Oldest first.")
    recall = serializers.JSONField(default=None, allow_null=True)

    class Meta:
        model = Incident
        fields = (
            *("id", "state", "asset", "diagnosis", "plans", "recall", "title", "column", "resolved_as", "error"),
            *("context", "opened_by", "created_at", "acknowledged_by", "acknowledged_at", "resolved_at", "resolution"),
        )

    def get_column(self, incident: Incident) -> str | None:
        return incident.column or None

    @extend_schema_field(FailureSerializer(allow_null=True))
    def get_error(self, incident: Incident) -> dict[str, str] | None:
        return {"code": incident.error_code, "message": incident.error} if incident.error else None

    @extend_schema_field(NULLABLE_DIAGNOSIS)
    def get_diagnosis(self, incident: Incident) -> dict[str, Any] | None:
        return incident.diagnosis.value.as_json() if incident.diagnosis else None

    @extend_schema_field(PlanSerializer(many=True))
    def get_plans(self, incident: Incident) -> Any:
        return PlanSerializer(self._plans[incident.key], many=True).data

    @cached_property
    def _plans(self) -> dict[str, list[Plan]]:
        """One query for a whole page."""
        shown = self.root.instance
        by_topic = defaultdict(list)
        keys = [incident.key for incident in (shown if isinstance(shown, list) else [shown]) if incident]
        for plan in Plans.queryset.filter(topic__in=keys).order_by("pk"):
            by_topic[plan.topic].append(plan)
        return by_topic


class NewIncidentSerializer(serializers.Serializer[Any]):
    asset = serializers.CharField(allow_blank=True, help_text="A URN, DataHub URL, table name, dbt id or dag.task.")
    column = optional(500)
    title = optional(1000)


class IncidentFilterSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(State.values, required=False, allow_blank=True)
    asset = optional(2000, "A URN.")


class ReasonSerializer(serializers.Serializer[Any]):
    reason = optional(4000)


class Incidents(Readable):
    noun = "incident"
    queryset = Incident.objects.select_related("diagnosis")
    serializer_class = IncidentSerializer

    @extend_schema(parameters=[IncidentFilterSerializer])
    def list(self, request: Request) -> Response:
        self.check_reader()
        wanted = self.parsed(IncidentFilterSerializer, request.query_params)
        return self.page(self.get_queryset().filter(**{name: value for name, value in wanted.items() if value}))

    @extend_schema(request=NewIncidentSerializer, responses={201: IncidentSerializer}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Open an incident. A worker diagnoses it; poll until its state is neither `open` nor `diagnosing`."""
        body, actor = self.parsed(NewIncidentSerializer), self.actor
        arguments = look_up(actor, body.pop("asset")) | body
        return self.one(self.create_once(lambda: incidents.open_incident(actor, **arguments).pk), 201)

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True)
    def acknowledge(self, request: Request, pk: str) -> Response:
        return self._act(incidents.acknowledge, pk)

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True)
    def resolve(self, request: Request, pk: str) -> Response:
        """Also proposes the plan that removes our tag and resolves the DataHub incident, if those were written."""
        return self._act(incidents.resolve, pk)

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True)
    def reopen(self, request: Request, pk: str) -> Response:
        return self._act(incidents.reopen, pk)

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True)
    def diagnose(self, request: Request, pk: str) -> Response:
        """Diagnose again, or retry a failed incident. Its unstarted plan is superseded."""
        return self._act(incidents.diagnose_again, pk)

    def _act(self, service: Callable[[Actor, int, str], Incident], pk: str) -> Response:
        return self.one(service(self.actor, int(pk), self.parsed(ReasonSerializer).get("reason", "")).pk)

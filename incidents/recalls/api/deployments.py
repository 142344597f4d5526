from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.api.base import IDEMPOTENCY_KEY, View, optional
from incidents.models import DeploymentReport
from incidents.recalls.services.deployments import receive_report, reports_of

MAX_NAME_LENGTH = 2000


class NewDeploymentReportSerializer(serializers.Serializer[Any]):
    deployment = serializers.CharField(max_length=MAX_NAME_LENGTH, help_text="Its URN in DataHub, or its name.")
    model = serializers.CharField(
        max_length=MAX_NAME_LENGTH,
        help_text="The version that is loaded: DataHub's URN, models:/name/3, name/3, name:3 or name_3. "
        "An alias is stored, but proves nothing.",
    )


class DeploymentReportSerializer(serializers.ModelSerializer[DeploymentReport]):
    class Meta:
        model = DeploymentReport
        fields = read_only_fields = ("id", "deployment", "model", "sender", "received_at")


class DeploymentFilterSerializer(serializers.Serializer[Any]):
    deployment = optional(MAX_NAME_LENGTH, "A URN or a name.")


class DeploymentReports(View):
    noun = "deployment"
    queryset = DeploymentReport.objects.all()
    serializer_class = DeploymentReportSerializer

    @extend_schema(
        request=NewDeploymentReportSerializer, responses={201: DeploymentReportSerializer}, parameters=[IDEMPOTENCY_KEY]
    )
    def create(self, request: Request) -> Response:
        """Say which version a deployment serves. An unchanged repeat returns the earlier report."""
        fields = self.parsed(NewDeploymentReportSerializer)
        return self.respond_with(self.create_once(lambda: receive_report(self.actor, **fields).pk), 201)

    @extend_schema(parameters=[DeploymentFilterSerializer])
    def list(self, request: Request) -> Response:
        """Newest first."""
        self.check_reader()
        deployment = self.parsed(DeploymentFilterSerializer, request.query_params).get("deployment")
        return self.page(reports_of(deployment) if deployment else self.get_queryset())

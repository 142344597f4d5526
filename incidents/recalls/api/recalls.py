"""The routes under an incident's `recall/`. Each answers with the incident."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.api.base import IDEMPOTENCY_KEY, FailureSerializer, Readable, ReasonSerializer
from incidents.models import Recall
from incidents.recalls.api.holds import HoldSerializer
from incidents.recalls.services import lifecycle
from incidents.recalls.services.partial_maps import ask_acceptance
from incidents.recalls.services.waivers import ask_withdrawal


class RecallSerializer(serializers.ModelSerializer[Recall]):
    holds = HoldSerializer(many=True, help_text="The causes first, then the most wrong, then the most severe.")
    error = serializers.SerializerMethodField(help_text="Why its last step failed, or what it waits for.")
    examined_at = serializers.DateTimeField(
        source="verified_at", allow_null=True, help_text="When proof was last looked for."
    )

    class Meta:
        model = Recall
        fields = (
            *("state", "holds", "error", "complete", "onset", "last_good", "examined_at", "recovery_note"),
            *("cut_at", "accepted_cuts", "started_by", "created_at"),
        )

    @extend_schema_field(FailureSerializer(allow_null=True))
    def get_error(self, recall: Recall) -> dict[str, str] | None:
        return {"code": recall.error_code, "message": recall.error} if recall.error else None


class StartSerializer(ReasonSerializer):
    last_good = serializers.DateTimeField(required=False, help_text="When the cause was last good, if you know better.")


class WithdrawalSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(max_length=4000)


class RecoverSerializer(ReasonSerializer):
    steps = serializers.ListField(
        child=serializers.CharField(max_length=200),
        required=False,
        max_length=200,
        help_text="Names from the policy file. Default: every step for what is held.",
    )


class RecallRoutes(Readable):
    @extend_schema(request=StartSerializer, parameters=[IDEMPOTENCY_KEY])
    @action(["post"], detail=True)
    def recall(self, request: Request, pk: str) -> Response:
        """Hold the incident's causes, and have a worker map and hold what they reached. Repeat it to retry the map."""
        body = self.parsed(StartSerializer)
        return self.respond_with(self.create_once(lambda: lifecycle.start_recall(self.actor, int(pk), **body).pk))

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True, url_path="recall/confirm-leaf")
    def confirm_leaf(self, request: Request, pk: str) -> Response:
        """Say that nothing reads the cause, when the map has found nothing."""
        return self._ask(lifecycle.confirm_leaf, pk, ReasonSerializer)

    @extend_schema(request=WithdrawalSerializer)
    @action(["post"], detail=True, url_path="recall/accept-map")
    def accept_map(self, request: Request, pk: str) -> Response:
        """Propose the `waiver` plan that lets it go on with a map that is cut off."""
        return self._ask(ask_acceptance, pk, ReasonSerializer)

    @extend_schema(request=RecoverSerializer)
    @action(["post"], detail=True, url_path="recall/recover")
    def recover(self, request: Request, pk: str) -> Response:
        """Have a worker propose a new `recover` plan."""
        return self._ask(lifecycle.ask_recovery, pk, RecoverSerializer)

    @extend_schema(request=ReasonSerializer)
    @action(["post"], detail=True, url_path="recall/verify")
    def verify(self, request: Request, pk: str) -> Response:
        """Have a worker look for proof now. Poll until `recall.examined_at` or `recall.error` changes."""
        return self._ask(lifecycle.ask_verification, pk, ReasonSerializer)

    @extend_schema(request=WithdrawalSerializer)
    @action(["post"], detail=True, url_path="recall/withdraw")
    def withdraw(self, request: Request, pk: str) -> Response:
        """Propose the `waiver` plan that withdraws it, and another for its ML assets."""
        # The service insists on the reason, after it has checked the role and the recall's state.
        return self._ask(ask_withdrawal, pk, ReasonSerializer)

    def _ask(self, service: Any, pk: str, body: type[ReasonSerializer]) -> Response:
        return self.respond_with(service(self.actor, int(pk), **self.parsed(body)).pk)

"""What all views share."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from approvals.access import require
from approvals.actors import Actor
from approvals.authentication import actor_of
from approvals.roles import ANY_ROLE, Scope
from approvals.rows import get_or_not_found
from incidents.api.parsing import AlwaysJson
from incidents.core.services.idempotency import create_once, find_created_id

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key", str, "header", description="Sending the same key again within 7 days returns what it created."
)


def optional(max_length: int, help_text: str = "") -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, max_length=max_length, help_text=help_text or None)


class QueryTime(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        # An unescaped + in its zone arrives as a space.
        return super().to_internal_value(re.sub(r"(T[\d:.]+) (?=\d)", r"\1+", value))


class FailureSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class ReasonSerializer(serializers.Serializer[Any]):
    reason = optional(4000)


class Cursors(CursorPagination):
    ordering = "-id"
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 500

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValueError):
            raise ValidationError({"cursor": "Use the `next` address of the previous page."}) from None

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_link = {"type": ["string", "null"], "format": "uri"}
        return {"type": "object", "required": ["results", "next"], "properties": {"results": schema, "next": next_link}}


class View(GenericViewSet[Any]):
    content_negotiation_class = AlwaysJson
    pagination_class = Cursors
    lookup_value_regex = "[0-9]{1,18}"
    noun: str

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def parsed(
        self, serializer: type[serializers.Serializer[Any]], data: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The body, or `data`. A null counts as left out, as in most senders' templates."""
        given: Any = self.request.data if data is None else data
        fields = serializer(data={name: value for name, value in given.items() if value is not None})
        fields.is_valid(raise_exception=True)
        return dict(fields.validated_data)

    def query(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        """The query string, in which an empty parameter counts as left out."""
        return self.parsed(serializer, {name: value for name, value in self.request.query_params.items() if value})

    def check_reader(self) -> None:
        require(self.actor, ANY_ROLE, f"{self.noun}.read", f"{self.noun}s", scope=Scope.READ)

    def respond_with(self, pk: int | str, status: int = 200) -> Response:
        return Response(self.get_serializer(get_or_not_found(self.get_queryset(), pk, self.noun)).data, status)

    def page(self, rows: QuerySet[Any]) -> Response:
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)

    def create_once(self, create: Callable[[], int]) -> int:
        return create_once(*self._idempotency_arguments(), create)

    def created_before(self) -> int | None:
        return find_created_id(*self._idempotency_arguments())

    def _idempotency_arguments(self) -> tuple[Actor, str, object]:
        return self.actor, self.request.headers.get("Idempotency-Key", ""), [self.request.path, self.request.data]


class Readable(View):
    def retrieve(self, request: Request, pk: str) -> Response:
        self.check_reader()
        return self.respond_with(pk)

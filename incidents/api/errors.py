"""Every failure as `{"error": {"code", "message"}}`."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from approvals.errors import Refusal
from lineage.core.errors import AssetAmbiguous, CatalogUnavailable, LineageError

CODES = {400: "invalid", 401: "not_signed_in", 403: "forbidden", 404: "not_found", 405: "method_not_allowed"}


class ErrorDetailSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="Such as invalid, asset_unknown, asset_ambiguous, forbidden or conflict.")
    message = serializers.CharField()
    candidates = serializers.ListField(child=serializers.CharField(), required=False, help_text="For asset_ambiguous.")


class ErrorSerializer(serializers.Serializer[Any]):
    error = ErrorDetailSerializer()


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    more: dict[str, object] = {}
    if isinstance(error, Refusal):
        status = error.status
        code = error.code
        message = str(error)
    elif isinstance(error, LineageError):
        status = 503 if isinstance(error, CatalogUnavailable) else 400
        code = error.code
        message = str(error)
        more = {"candidates": error.candidates} if isinstance(error, AssetAmbiguous) else {}
    elif isinstance(error, TooManyFieldsSent):
        status = 413
        code = "too_large"
        message = f"The request has more than the limit of {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields."
    elif isinstance(error, RequestDataTooBig):
        status = 413
        code = "too_large"
        message = f"The request is larger than the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes."
    elif isinstance(error, Http404):
        status = 404
        code = "not_found"
        message = str(error)
    elif isinstance(error, exceptions.APIException):
        status = error.status_code
        message = " ".join(_sentences(error.detail))
        code = CODES.get(status, "invalid")
    elif isinstance(error, OperationalError | InterfaceError):
        status = 503
        code = "unavailable"
        message = "The database cannot be reached. Send the request again later."
    else:
        return None
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response({"error": {"code": code, "message": message, **more}}, status, headers=headers)


def _sentences(detail: object, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, nested in detail.items():
            yield from _sentences(nested, "" if name == "non_field_errors" else name)
    elif isinstance(detail, list):
        for nested in detail:
            yield from _sentences(nested, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    hint = "Routes end with a slash." if not request.path.endswith("/") else "/api/v1/schema/ lists the routes."
    return JsonResponse({"error": {"code": "not_found", "message": f"There is no such route. {hint}"}}, status=404)

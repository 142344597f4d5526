"""The least that an intake can do, as a WSGI application: Headwater's own middleware, one HMAC, one durable insert."""

import hashlib
import hmac
import os

from django.conf import settings
from django.urls import path
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.models import Delivery


@api_view(["POST"])
@authentication_classes([])
@permission_classes([])
def signed_insert(request: Request) -> Response:
    body = request._request.body
    expected = hmac.new(os.environ["BARE_SECRET"].encode(), body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected, request.headers.get("X-Signature", "")):
        return Response(status=401)
    stored = Delivery.objects.create(source="bare", key=expected, body=body, state=Delivery.State.READ)
    return Response({"id": stored.pk}, 201)


settings.ROOT_URLCONF = __name__
urlpatterns = [path("api/v1/alerts/", signed_insert)]

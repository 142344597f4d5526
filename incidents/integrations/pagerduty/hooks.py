"""PagerDuty's V3 webhooks. Every authentic event gets 2xx: after three refusals PagerDuty sends none for a day."""

import hmac
import os

from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from approvals.actors import Actor, Channel
from incidents.alerts.services.deliveries import accept
from incidents.hooks.refusals import audit_bad_signature
from incidents.integrations.pagerduty.intake.events import read_event
from incidents.integrations.pagerduty.source import PAGERDUTY
from incidents.integrations.pagerduty.tasks import READ_PAGERDUTY


@csrf_exempt
@require_POST
def webhook(request: HttpRequest) -> JsonResponse:
    secrets = os.environ.get("PAGERDUTY_WEBHOOK_SECRET", "").replace(",", " ").split()
    if not _is_signed(request.body, request.headers.get("X-PagerDuty-Signature", ""), secrets):
        message = "The signature does not match." if secrets else "PAGERDUTY_WEBHOOK_SECRET is not set."
        audit_bad_signature(Channel.PAGERDUTY, message)
        return JsonResponse({"error": {"code": "not_signed_in", "message": message}}, status=401)
    event = read_event(request.body)
    # The id is signed, unlike the X-Webhook-Id header.
    key = event.id if event and event.id else request.body
    delivery = accept(Actor.outside("", Channel.PAGERDUTY), PAGERDUTY.name, key, request.body, READ_PAGERDUTY)
    return JsonResponse({"delivery": delivery.pk}, status=202)


def _is_signed(body: bytes, header: str, secrets: list[str]) -> bool:
    given = [signature.strip().encode(errors="replace") for signature in header.split(",")]
    expected = [b"v1=" + hmac.new(os.fsencode(secret), body, "sha256").hexdigest().encode() for secret in secrets]
    return any(hmac.compare_digest(signature, valid) for signature in given for valid in expected)


urlpatterns = [path("pagerduty/", webhook, name="pagerduty")]

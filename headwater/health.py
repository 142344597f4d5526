"""Probes for a supervisor or load balancer. They need no login, so they name what is down and never why."""

import logging
import time

import redis
from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from incidents.services import pulse

log = logging.getLogger(__name__)

STARTED = time.monotonic()


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """The process answers. Restarting it would not mend its database or broker, so they are not asked."""
    return JsonResponse({"status": "ok"})


@require_safe
@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    checks = {"database": _database(), "broker": _broker()}
    ready = set(checks.values()) == {"ok"}
    if not ready:
        return JsonResponse({"status": "unavailable", **checks}, status=503)
    # Still 200: a site that is taken out of service could not even store alerts.
    sweep = _sweep()
    return JsonResponse({"status": "degraded" if sweep == "stalled" else "ok", **checks, "sweep": sweep})


def _sweep() -> str:
    try:
        if pulse.is_sweeping():
            return "ok"
    except Error as error:
        log.warning("The sweep's record cannot be read: %s", error)
    return "starting" if time.monotonic() - STARTED < pulse.patience().total_seconds() else "stalled"


def _database() -> str:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error as error:
        log.warning("The database does not answer: %s", error)
        return "unavailable"
    return "ok"


def _broker() -> str:
    try:
        with redis.Redis.from_url(settings.CELERY_BROKER_URL, socket_connect_timeout=1, socket_timeout=1) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        log.warning("The broker does not answer: %s", error)
        return "unavailable"
    return "ok"

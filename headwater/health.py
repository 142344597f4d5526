"""Probes for a supervisor or load balancer. They need no login, so they name what is down and never why."""

import logging
import time

import redis
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from headwater import workers
from incidents.core.services import sweep_health

log = logging.getLogger(__name__)

STARTED = time.monotonic()


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """The process answers. Restarting it would not fix its database or broker, so they are not asked."""
    return JsonResponse({"status": "ok"})


@require_safe
@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    """Without `?strict`, a missing worker leaves it at 200: a site that is out of service could not store alerts."""
    living = _living_workers()
    checks = {"database": _database_state(), "broker": "unavailable" if living is None else "ok"}
    if living is None or checks["database"] != "ok":
        return JsonResponse({"status": "unavailable", **checks}, status=503)
    sweep = _state(_is_sweeping(), failure="stalled")
    queues = {queue: _state(alive, failure="missing") for queue, alive in living.items()}
    states = {sweep, *queues.values()}
    answer = {
        "status": "ok" if states <= {"ok", "starting"} else "degraded",
        **checks,
        "sweep": sweep,
        "workers": queues,
    }
    return JsonResponse(answer, status=503 if "strict" in request.GET and states != {"ok"} else 200)


def _state(is_working: bool, *, failure: str) -> str:
    if is_working:
        return "ok"
    is_starting = time.monotonic() - STARTED < sweep_health.max_sweep_age().total_seconds()
    return "starting" if is_starting else failure


def _is_sweeping() -> bool:
    try:
        return sweep_health.is_sweeping()
    except Error as error:
        log.warning("The sweep's record cannot be read: %s", error)
        return False


def _database_state() -> str:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error as error:
        log.warning("The database does not answer: %s", error)
        return "unavailable"
    return "ok"


def _living_workers() -> dict[str, bool] | None:
    try:
        with workers.connect_to_broker() as client:
            return workers.liveness(client)
    except (redis.RedisError, ValueError) as error:
        log.warning("The broker does not answer: %s", error)
        return None

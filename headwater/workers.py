"""Which queues have a living worker. Each leaves a mark in the broker that runs out soon after it dies."""

import logging
import time
from collections.abc import Collection, Iterable

import redis
from django.conf import settings

from incidents.policy.assistants import has_model

log = logging.getLogger(__name__)

QUEUES = ("read", "write", "recovery", "messages")
MARK_EVERY = 5
MARK_LASTS = 30


def broker() -> redis.Redis:
    return redis.Redis.from_url(settings.CELERY_BROKER_URL, socket_connect_timeout=1, socket_timeout=1)


class Pulse:
    """For a worker's main process, which beats whatever its children are busy with."""

    def __init__(self, queues: Iterable[str]) -> None:
        self.queues = list(queues)
        self._due = 0.0

    def __call__(self, **_: object) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + MARK_EVERY
        try:
            # A connection that stayed open would be shared with every child that is forked later.
            with broker() as client:
                for queue in self.queues:
                    client.set(_mark(queue), "", ex=MARK_LASTS)
        except redis.RedisError as error:
            log.warning("The broker did not take this worker's pulse: %s", error)


def needed() -> Collection[str]:
    return (*QUEUES, "assistants") if has_model() else QUEUES


def living(client: redis.Redis) -> dict[str, bool]:
    return {queue: bool(client.exists(_mark(queue))) for queue in needed()}


def _mark(queue: str) -> str:
    return f"headwater:worker:{queue}"

"""`Idempotency-Key`: a request sent twice creates one thing."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import canonical, storable
from approvals.errors import Conflict
from approvals.locks import lock
from incidents.models import IdempotencyKey

KEPT = timedelta(days=7)


@audit.atomic()
def once(actor: Actor, key: str, request: object, create: Callable[[], int]) -> int:
    """The id of what `create` made, now or when this caller first sent the key. A refused request spends no key."""
    if not key:
        return create()
    digest, request_digest = _digest([actor.name, key]), _digest(request)
    lock(f"idempotency:{digest}")
    earlier = IdempotencyKey.objects.filter(pk=digest).first()
    if earlier is None:
        return IdempotencyKey.objects.create(
            digest=digest, request_digest=request_digest, created_id=create()
        ).created_id
    if earlier.request_digest != request_digest:
        raise Conflict("That Idempotency-Key was used for another request. Send a new key.")
    return earlier.created_id


def forget_old_keys() -> None:
    IdempotencyKey.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


def _digest(value: object) -> str:
    return hashlib.sha256(canonical(storable(value))).hexdigest()

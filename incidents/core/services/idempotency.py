"""`Idempotency-Key`: a request sent twice creates one thing."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.canonical import canonical, storable
from approvals.errors import Conflict
from approvals.locks import lock
from approvals.roles import ANY_ROLE
from incidents.models import IdempotencyKey

KEEP_KEYS_FOR = timedelta(days=7)


@audit.atomic()
def create_once(actor: Actor, key: str, request: object, create: Callable[[], int]) -> int:
    """Calls `create` unless this caller has sent the key before, and returns the id of what was created.

    The key of a refused request can be used again.
    """
    if not key:
        return create()
    digest = _digest([actor.name, key])
    lock(f"idempotency:{digest}")
    created_id = find_created_id(actor, key, request)
    if created_id is None:
        created_id = create()
        IdempotencyKey.objects.create(digest=digest, request_digest=_digest(request), created_id=created_id)
    return created_id


def find_created_id(actor: Actor, key: str, request: object) -> int | None:
    """The id of what this key created earlier, if anything.

    A caller that has work to do before `once` asks this first, so that a repeated request skips that work.
    """
    earlier = IdempotencyKey.objects.filter(pk=_digest([actor.name, key])).first() if key else None
    if earlier is None:
        return None
    # A repeated request calls no service, so the caller's roles are checked here.
    require(actor, ANY_ROLE, "request.repeat", "requests")
    if earlier.request_digest != _digest(request):
        raise Conflict("That Idempotency-Key was used for another request. Send a new key.")
    return earlier.created_id


def forget_old_keys() -> None:
    IdempotencyKey.objects.filter(created_at__lt=timezone.now() - KEEP_KEYS_FOR).delete()


def _digest(value: object) -> str:
    return hashlib.sha256(canonical(storable(value))).hexdigest()

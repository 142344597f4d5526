"""A delivery is the body of a request from another system. It is stored at once, and a worker reads it later."""

import hashlib
from collections.abc import Callable

from approvals import audit, work
from approvals.access import require
from approvals.actors import Actor
from approvals.canonical import storable
from approvals.errors import Conflict
from approvals.leases import Lease
from approvals.roles import Role
from approvals.rows import get_or_not_found
from approvals.tasks import Task
from incidents.alerts.events import DELIVERY_DISCARD, DELIVERY_FAIL, DELIVERY_RETRY
from incidents.models import Delivery

# Reads a delivery outside any transaction, and returns what to do with it: a function that is called in the transaction
# that marks it read, and whose result is kept.
Reader = Callable[[Delivery], Callable[[], object]]


@audit.atomic()
def accept(actor: Actor, source: str, key: str | bytes, body: bytes, task: Task) -> Delivery:
    """The caller has verified the sender. A repeat of `key` returns the first delivery, and does nothing else."""
    digest = hashlib.sha256(key if isinstance(key, bytes) else key.encode(errors="backslashreplace")).hexdigest()
    fields = {
        "task": task.name,
        "queue": task.queue,
        "sender": actor.name,
        "user_id": actor.user and actor.user.pk,
        "body": body,
    }
    delivery, created = Delivery.objects.defer("body").get_or_create(fields, source=source, key=digest)
    if created:
        task.enqueue(delivery.pk)
    return delivery


def read_delivery(lease: Lease, read: Reader) -> None:
    """Runs a source's reader on the delivery, stores its result, and drops the body."""
    delivery = Delivery.objects.get(pk=int(lease.key))
    if delivery.state != Delivery.State.NEW:
        return
    store_result = read(delivery)
    with lease.finish():
        done = {"state": Delivery.State.READ, "result": storable(store_result() or {}), "body": b"", "error": ""}
        Delivery.objects.filter(pk=delivery.pk).update(**done)


def give_up(key: str, reason: str) -> None:
    """A delivery that cannot be read is kept, and shown in the inbox."""
    Delivery.objects.filter(pk=int(key)).update(state=Delivery.State.FAILED, error=reason)
    audit.record(Actor.system(), DELIVERY_FAIL, f"delivery:{key}", after={"reason": reason})


@audit.atomic()
def settle_delivery(actor: Actor, delivery_id: int, *, retry: bool) -> Delivery:
    """Queues a failed delivery to be read again, or discards it."""
    action = DELIVERY_RETRY if retry else DELIVERY_DISCARD
    key = f"delivery:{delivery_id}"
    require(actor, Role.RESPONDER, action, key)
    delivery = get_or_not_found(Delivery.objects.select_for_update(no_key=True).defer("body"), delivery_id, "delivery")
    if delivery.state != Delivery.State.FAILED:
        raise audit.refuse(actor, action, key, Conflict(f"This delivery is {delivery.state}, not failed."))
    changes: dict[str, object] = (
        {"state": Delivery.State.NEW, "error": ""} if retry else {"state": Delivery.State.READ, "body": b""}
    )
    Delivery.objects.filter(pk=delivery_id).update(**changes)
    audit.record(actor, action, key)
    if retry:
        work.enqueue(delivery.task, "messages" if delivery.queue == "messages" else "read", delivery.pk)
    return delivery

"""Leases on the things that effects write to. Call these inside `lease.commit()`."""

import hashlib
from datetime import timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from approvals.leases import Lease, LeaseLost, held
from approvals.locks import lock
from approvals.models import TargetLease
from approvals.work import NotYet


def acquire(lease: Lease, target: str, timeout: timedelta) -> None:
    """Hold the target until a call that starts now must be over, and for as long as the caller lives. Else NotYet."""
    row = _row(target)
    other = row.first()
    # Our own earlier claim is another holder too while its call is open: that worker may be paused rather than dead.
    if other and not (other.work_id == lease.work.pk and other.fence in (None, lease.work.fence)):
        calling = other.fence is not None and held(other.work_id, other.fence).exists()
        if calling or row.filter(until__gt=Now()).exists():
            raise NotYet(f"Another write to {target} may still be under way.")
    terms = {"work": lease.work, "fence": lease.work.fence, "until": Now() + timeout + settings.HEADWATER_LEASE / 2}
    if not row.update(**terms):
        TargetLease.objects.create(target=_hash(target), **terms)


def release(lease: Lease, target: str, *, settled: bool, linger: timedelta | None = None) -> None:
    """Unless `settled`, the request may yet arrive, so other plans stay out for `linger`, or until the lease ends."""
    mine = _row(target).filter(work=lease.work, fence=lease.work.fence)
    until = F("until") if linger is None else Now() + linger
    if not (mine.delete()[0] if settled else mine.update(fence=None, until=until)):
        raise LeaseLost(target)


def _row(target: str) -> QuerySet[TargetLease]:
    lock(f"target:{target}")
    return TargetLease.objects.filter(target=_hash(target))


def _hash(target: str) -> str:
    return hashlib.sha256(target.encode()).hexdigest()

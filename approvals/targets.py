"""Leases on the things that effects write to. Call these inside `lease.commit()`."""

import hashlib
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from approvals.leases import Lease, LeaseLost, held
from approvals.locks import lock
from approvals.models import TargetLease
from approvals.work import NotYet


def acquire(lease: Lease, targets: Collection[str], timeout: timedelta) -> None:
    """Hold them all until a call that starts now must be over, and for as long as the caller lives. Else NotYet."""
    names = {_hash(target): target for target in targets}
    rows = _rows(targets)
    # Our own earlier claim is another holder too while its call is open: that worker may be paused rather than dead.
    others = rows.exclude(Q(work=lease.work) & (Q(fence=None) | Q(fence=lease.work.fence)))
    busy = Q(until__gt=Now())
    for work_id, fence in others.exclude(fence=None).values_list("work_id", "fence").distinct():
        if fence is not None and held(work_id, fence).exists():
            busy |= Q(work_id=work_id, fence=fence)
    if other := others.filter(busy).first():
        raise NotYet(f"Another write to {names[other.target]} may still be under way.")
    terms = {"work": lease.work, "fence": lease.work.fence, "until": Now() + timeout + settings.HEADWATER_LEASE / 2}
    rows.delete()
    TargetLease.objects.bulk_create(TargetLease(target=name, **terms) for name in names)


def release(lease: Lease, targets: Collection[str], *, settled: bool, linger: timedelta | None = None) -> None:
    """Unless `settled`, the request may yet arrive, so other plans stay out for `linger`, or until the lease ends."""
    mine = _rows(targets).filter(work=lease.work, fence=lease.work.fence)
    until = F("until") if linger is None else Now() + linger
    if (mine.delete()[0] if settled else mine.update(fence=None, until=until)) != len(targets):
        raise LeaseLost(next(iter(targets)))


def _rows(targets: Collection[str]) -> QuerySet[TargetLease]:
    # One lock for all, since overlapping batches would deadlock on a lock each. It is held only to commit.
    lock("targets")
    return TargetLease.objects.filter(target__in=list(map(_hash, targets)))


def _hash(target: str) -> str:
    return hashlib.sha256(target.encode()).hexdigest()

"""Leases on the things that effects write to. Call these inside `lease.commit()`."""

import hashlib
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from approvals.leases import Lease, LeaseLost, row_if_held
from approvals.locks import lock
from approvals.models import TargetLease
from approvals.work import NotYet


def acquire(lease: Lease, targets: Collection[str], timeout: timedelta) -> None:
    """Leases all the targets, or raises NotYet.

    They stay leased while the caller holds its own lease, and at least until a call that starts now must have ended.
    """
    names = {_hash(target): target for target in targets}
    rows = _locked_rows(targets)
    # An earlier claim on our own work counts as another holder while its call is open: that worker may only be paused.
    others = rows.exclude(Q(work=lease.work) & (Q(fence=None) | Q(fence=lease.work.fence)))
    busy = Q(until__gt=Now())
    for work_id, fence in others.exclude(fence=None).values_list("work_id", "fence").distinct():
        if fence is not None and row_if_held(work_id, fence).exists():
            busy |= Q(work_id=work_id, fence=fence)
    if other := others.filter(busy).first():
        raise NotYet(f"Another write to {names[other.target]} may still be under way.")
    terms = {"work": lease.work, "fence": lease.work.fence, "until": Now() + timeout + settings.HEADWATER_LEASE / 2}
    rows.delete()
    TargetLease.objects.bulk_create(TargetLease(target=name, **terms) for name in names)


def release(lease: Lease, targets: Collection[str], *, settled: bool, linger: timedelta | None = None) -> None:
    """Unless `settled`, the request may yet arrive, so other plans stay out for `linger`, or until the lease ends."""
    ours = _locked_rows(targets).filter(work=lease.work, fence=lease.work.fence)
    if settled:
        released, _ = ours.delete()
    else:
        released = ours.update(fence=None, until=F("until") if linger is None else Now() + linger)
    if released != len(targets):
        raise LeaseLost(next(iter(targets)))


def _locked_rows(targets: Collection[str]) -> QuerySet[TargetLease]:
    # One lock for all, since overlapping batches would deadlock on a lock each. It is held only to commit.
    lock("targets")
    return TargetLease.objects.filter(target__in=list(map(_hash, targets)))


def _hash(target: str) -> str:
    return hashlib.sha256(target.encode()).hexdigest()

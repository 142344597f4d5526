"""Loaded by a real worker in test_work.py."""

import signal

from approvals import audit, work
from approvals.actors import Actor
from approvals.models import AuditEntry
from headwater.celery import app


def stall_the_first_time(lease):
    if not AuditEntry.objects.exists():
        audit.record(Actor.system(), "stalled", lease.key)
        signal.pause()
    with lease.finish():
        audit.record(Actor.system(), "stored", lease.key)


@app.task(name="example.stall_once")
def stall_once(work_id):
    work.run("example.stall_once", work_id, stall_the_first_time, give_up=print)

"""Celery's entry points. A message only names a row of work, and may be lost or repeated.

Each task imports what it runs, so that beat and the other queues' workers do not load its clients.
"""

from incidents.tasks import diagnosis, fixes, plans, recalls, sweep, watches

__all__ = ["diagnosis", "fixes", "plans", "recalls", "sweep", "watches"]

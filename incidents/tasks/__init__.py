"""Celery's entry points. A message only names a row of work, and may be lost or repeated."""

from incidents.tasks import diagnosis, plans, sweep

__all__ = ["diagnosis", "plans", "sweep"]

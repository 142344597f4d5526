"""Sending alerts to a running stack and waiting for what comes of them.

It asks the database, since polling REST this often would slow down what is being timed.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg

from evaluation.benchmarks.graphs import Planted
from evaluation.benchmarks.stack import Stack, wait_for

CONCLUDED = """SELECT id, causes, impact_id FROM incidents_incident
    WHERE id > %s AND state NOT IN ('open', 'diagnosing') ORDER BY id"""
BUSY = """SELECT 1 FROM approvals_work
    WHERE queue = 'read' AND (state = 'running' OR state = 'queued' AND due_at < now() + interval '10 seconds')"""


class IncidentTimer:
    def __init__(self, stack: Stack, database: psycopg.Connection[Any]) -> None:
        self.stack = stack
        self._database = database

    def diagnose(self, faults: Sequence[Planted]) -> tuple[float, list[int]]:
        """The seconds from the first alert until each has its diagnosis and blast radius stored, and the incidents."""
        ((last,),) = self._database.execute("SELECT coalesce(max(id), 0) FROM incidents_incident")

        def concluded() -> list[Any]:
            rows = self._database.execute(CONCLUDED, [last]).fetchall()
            return rows if len(rows) >= len(faults) else []

        started = time.perf_counter()
        for fault in faults:
            self.stack.call("responder", "alerts/", asset=fault.asset, column="x", kind="null_rate")
        rows = wait_for(concluded, "the diagnoses", 0.01 if len(faults) == 1 else 0.1)
        took = time.perf_counter() - started
        if sorted(causes for _, causes, impact in rows if impact) != sorted([fault.cause] for fault in faults):
            raise RuntimeError("The alerts were not each traced to their own cause, so their cost means nothing.")
        return took, [row[0] for row in rows]

    def apply(self, plan: Any) -> float:
        """The seconds from approving it until its writes have been read back."""
        ended = "SELECT state FROM approvals_plan WHERE id = %s AND state NOT IN ('pending', 'approved', 'running')"
        started = time.perf_counter()
        self.stack.approve(plan)
        (state,) = wait_for(lambda: self._database.execute(ended, [plan["id"]]).fetchone(), "the plan", 0.01)
        if state != "applied":
            raise RuntimeError(f"Plan {plan['id']} ended as {state}.")
        return time.perf_counter() - started

    def wait_until_idle(self) -> None:
        """Waits for what follows a diagnosis: its context and its fix."""
        wait_for(lambda: not self._database.execute(BUSY).fetchone(), "the read queue to empty", 0.1)


@contextmanager
def incident_timer(stack: Stack) -> Iterator[IncidentTimer]:
    # Its user is made on first use, which takes seconds.
    stack.call("responder", "incidents/")
    with psycopg.connect(stack.process("web").environ()["DATABASE_URL"], autocommit=True) as database:
        yield IncidentTimer(stack, database)

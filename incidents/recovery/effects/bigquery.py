"""A `sql` step's statements as BigQuery jobs. The driver's own cursor could not cancel one."""

import importlib
import math
from collections.abc import Sequence
from datetime import date
from typing import Any

from incidents.recovery.effects.run import Run
from lineage.gateways.warehouses.session import TAG

REQUEST_SECONDS = 30


class Jobs:
    """Stands in for both a connection and its cursor."""

    def __init__(self, client: Any, run: Run) -> None:
        self._client = client
        self._run = run
        self._job: Any = None
        self.rowcount: int | None = None

    def execute(self, statement: str, values: Sequence[date] = ()) -> None:
        # BigQuery's client is an optional dependency.
        bigquery = importlib.import_module("google.cloud.bigquery")
        defaults = self._client.default_query_job_config or bigquery.QueryJobConfig()
        config = bigquery.QueryJobConfig(
            labels={**defaults.labels, "application": TAG},
            # BigQuery enforces this even if the worker is killed.
            job_timeout_ms=math.ceil(self._run.remaining * 1000),
            query_parameters=[bigquery.ScalarQueryParameter(None, "DATE", value) for value in values],
        )
        # By default the client runs some failed jobs again, and a step is not safe to repeat.
        self._job = self._client.query(statement, job_config=config, timeout=REQUEST_SECONDS, job_retry=None)
        self._job.result(timeout=self._run.remaining + REQUEST_SECONDS, job_retry=None)
        self.rowcount = self._job.num_dml_affected_rows

    def interrupt(self) -> None:
        if self._job:
            self._job.cancel(timeout=REQUEST_SECONDS)

    def commit(self) -> None:
        """Each job has committed by itself."""

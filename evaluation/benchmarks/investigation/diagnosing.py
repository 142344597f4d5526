"""One diagnosis in a fresh process, whose peak memory is then the diagnosis's own, DuckDB's included."""

import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import msgspec

from evaluation.benchmarks.scaling import SPAWN, peak_bytes
from incidents.policy import Policy
from lineage.core.times import now
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.session import Session


class Run(msgspec.Struct, frozen=True, kw_only=True):
    diagnosis: Diagnosis
    seconds: float
    cpu_seconds: float
    megabytes: float
    # Statements that read rows.
    queries: int
    # Statements that read none: looking a table up, or having a query planned.
    lookups: int


def diagnose_in_new_process(catalog_url: str, policy: Policy, urn: str, column: str) -> Run:
    with ProcessPoolExecutor(1, SPAWN) as fresh:
        return fresh.submit(_diagnose, catalog_url, policy, urn, column).result()


def _diagnose(catalog_url: str, policy: Policy, urn: str, column: str) -> Run:
    # Counted at the connection, so that probes count too, whatever the diagnosis says of itself.
    with (
        mock.patch.object(Session, "scan", autospec=True, side_effect=Session.scan) as scans,
        mock.patch.object(Session, "describe", autospec=True, side_effect=Session.describe) as lookups,
        Catalog(CatalogSettings(catalog_url), policy.limits) as catalog,
    ):
        investigator = Investigator(catalog, policy.diagnosis, warehouses=policy.warehouses)
        started = time.perf_counter()
        cpu_started = time.process_time()
        snapshot, diagnosis = investigator.diagnose(urn, at=now(), column=column)
        answers = snapshot.inquiry.answers if snapshot.inquiry else ()
        if failures := [answer.failure for answer in answers if answer.failure]:
            raise RuntimeError(f"A query failed, so the diagnosis's cost means nothing: {failures[0]}")
        return Run(
            diagnosis=diagnosis,
            seconds=time.perf_counter() - started,
            cpu_seconds=time.process_time() - cpu_started,
            megabytes=peak_bytes() / 1e6,
            queries=scans.call_count,
            lookups=lookups.call_count,
        )

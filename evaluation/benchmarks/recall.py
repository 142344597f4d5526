"""A whole recall on the real stack, counting each step's catalog requests. Its write worker is killed half-way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.stack import Stack, running, wait_for
from evaluation.estate.records import Estate
from evaluation.sandbox import Sandbox
from lineage.core.times import DAY, HOUR, now
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.settings import CatalogSettings

ASSETS_PER_REQUEST = 20
FAN_OUT = 20
COLUMNS = {"id": "BIGINT", "amount": "DOUBLE"}
# So that what the killed worker held is free in seconds.
POLICY = "limits: {catalog_timeout: 10s}"
LEASE = "10"


def measure(size: int, report: Callable[[str], None]) -> list[Measurement]:
    estate = Estate(now())
    measurements = []
    urns = describe(estate, size)
    with Sandbox() as catalog:
        catalog.load_records(estate.records)

        @contextmanager
        def step(name: str) -> Iterator[None]:
            before = len(catalog.requests)
            started = time.monotonic()
            yield
            report(f"Recall of {size:,} assets: {name} took {time.monotonic() - started:.0f} s")
            measurements.append(
                Measurement(
                    name=f"Recall of {size:,} assets: {name}",
                    value=len(catalog.requests) - before,
                    baseline_name=f"one request to {ASSETS_PER_REQUEST} assets",
                    baseline=size / ASSETS_PER_REQUEST,
                    unit="requests",
                    target=1,
                )
            )

        with running(catalog, POLICY, HEADWATER_LEASE_SECONDS=LEASE) as stack:
            path = f"incidents/{stack.call('responder', 'incidents/', asset=urns[0], column='amount')['id']}/"
            wait_for(lambda: stack.call("responder", path)["context"], "the diagnosis", 1)
            with step("map"):
                stack.call("responder", f"{path}recall/", reason="Benchmark")
                plan = _wait_for_recall(stack, path, "mapped", "contain")
            with step("contain, with its worker killed"):
                stack.approve(plan)
                wait_for(lambda: len(catalog.writes) > size // 400, "half of the writes", 0.005)
                stack.kill_worker("write")
                at_death = len(catalog.writes)
                _wait_for_recall(stack, path, "contained")
            if len(catalog.writes) == at_death:
                raise RuntimeError("The worker had finished before it was killed.")
            _check_recall_tag(catalog, urns, "recall-active")
            repaired = Estate(now())
            repaired.assertion(urns[0], "positive", {now(): "SUCCESS"}, column="amount")
            catalog.load_records(repaired.records)
            with step("verify"):
                stack.call("responder", f"{path}recall/verify/", reason="Repaired")
                plan = _wait_for_recall(stack, path, "verified", "close")
            with step("close"):
                stack.approve(plan)
                _wait_for_recall(stack, path, "closed")
            _check_recall_tag(catalog, urns, "recall-cleared")
    return measurements


def describe(estate: Estate, size: int) -> list[str]:
    """A source under a tree of views with column lineage. Every tenth leaf is a dashboard."""
    urns = [estate.table("bench.raw.source", columns=COLUMNS)]
    estate.assertion(urns[0], "positive", {now() - DAY: "SUCCESS", now() - HOUR: "FAILURE"}, column="amount")
    for number in range(1, size):
        parent = urns[(number - 1) // FAN_OUT]
        if number * FAN_OUT >= size and number % 10 == 0:
            urns.append(estate.dashboard(f"board-{number}", [parent]))
            continue
        derived = {column: [(parent, column)] for column in COLUMNS}
        urns.append(estate.table(f"bench.marts.view_{number}", [parent], columns=COLUMNS, derived=derived, view=True))
    return urns


def _wait_for_recall(stack: Stack, path: str, state: str, kind: str = "") -> Any:
    """Waits for the recall to be in that state, and gives its newest plan of that kind."""

    def incident_in_state() -> Any:
        incident = stack.call("responder", path)
        if failed := [plan for plan in incident["plans"] if plan["state"] == "failed"]:
            raise RuntimeError(failed[0]["reason"])
        return incident if incident["recall"]["state"] == state else None

    plans = [
        plan for plan in wait_for(incident_in_state, f"the recall to be {state}", 2)["plans"] if plan["kind"] == kind
    ]
    return plans[-1] if plans else None


def _check_recall_tag(catalog: Sandbox, urns: list[str], tag: str) -> None:
    right = 0
    wanted = [f"urn:li:tag:headwater-{tag}"]
    # The `contain` plan publishes the diagnosis too.
    published = (urns[0], "urn:li:tag:headwater-root-cause")
    with Catalog(CatalogSettings(catalog.url)) as reader:
        for kind, of_kind in groupby(sorted(urns), entity_type):
            for chunk in chunks(list(of_kind)):
                for urn, aspects in reader.aspects(kind, {urn: {"globalTags": 0} for urn in chunk}).items():
                    tags = [association["tag"] for association in aspects["globalTags"]["value"]["tags"]]
                    right += [found for found in tags if (urn, found) != published] == wanted
    if right != len(urns):
        raise RuntimeError(f"{len(urns) - right:,} assets do not have {tag} as their only recall tag.")

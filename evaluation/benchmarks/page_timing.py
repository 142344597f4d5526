"""One process and one Postgres server serve each page from a small database and a large one, in turns."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.test import Client
from django.test.utils import CaptureQueriesContext
from msgspec import Struct

from approvals.audit import head
from approvals.models import User
from evaluation.benchmarks.history import fill
from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.page_cases import Case, cases
from evaluation.benchmarks.specimen import make_specimen
from evaluation.sandbox import Sandbox
from incidents.models import Cursor
from incidents.tasks.sweep import sweep

SMALL = 100
TARGET = 2
ROUNDS = 15


class Site(Struct, frozen=True):
    size: int
    database: BaseDatabaseWrapper
    client: Client
    cases: list[Case]


class Cost(Struct, frozen=True):
    milliseconds: float
    queries: int


def prepare(catalog: Sandbox, size: int, report: Callable[[str], None]) -> list[Site]:
    reader = make_specimen(catalog)
    connection.close()
    template = connections[DEFAULT_DB_ALIAS]
    with template.cursor() as cursor:
        for name in ("small", "large"):
            cursor.execute(f"CREATE DATABASE {name} TEMPLATE {template.settings_dict['NAME']}")
    sites = []
    for name, count in (("small", SMALL), ("large", size)):
        report(f"Filling a database with {count:,} incidents")
        connections[DEFAULT_DB_ALIAS] = database = template.copy()
        database.settings_dict["NAME"] = name
        fill(count, reader)
        sites.append(_site(count, database, reader))
    return sites


def _site(size: int, database: BaseDatabaseWrapper, reader: User) -> Site:
    client = Client(headers={"host": "localhost"})
    client.force_login(reader, "django.contrib.auth.backends.ModelBackend")
    # The channels were told of the history as it happened.
    Cursor.objects.update_or_create(name="news", defaults={"value": {"entry": head()[0]}})
    return Site(size, database, client, cases(size))


def compare(sites: list[Site], report: Callable[[str], None]) -> list[Measurement]:
    measurements = []
    for index, case in enumerate(sites[0].cases):
        small, large = _in_turns(sites, partial(_get, index))
        if case.aggregate:
            report(f"{case.name}, which has no target: {large.milliseconds:,.0f} ms against {small.milliseconds:,.0f}")
        else:
            measurements.append(_measurement(case.name, small, large))
    return [*measurements, _measurement("An idle sweep", *_in_turns(sites, lambda site: sweep()))]


def _measurement(name: str, small: Cost, large: Cost) -> Measurement:
    if large.queries > small.queries:
        raise RuntimeError(f"{name}: {large.queries} queries, against {small.queries} with {SMALL} incidents.")
    return Measurement(
        name=f"{name} ({large.queries} queries)",
        value=large.milliseconds,
        baseline_name=f"{SMALL} incidents ({small.queries} queries)",
        baseline=small.milliseconds,
        unit="ms",
        target=TARGET,
    )


def _in_turns(sites: list[Site], action: Callable[[Site], object]) -> list[Cost]:
    """The first rounds warm the caches, and the queries of the last of those are counted."""
    times: list[list[float]] = [[] for _ in sites]
    queries = []
    for site in sites:
        connections[DEFAULT_DB_ALIAS] = site.database
        for _ in range(3):
            with CaptureQueriesContext(site.database) as captured:
                action(site)
        queries.append(len(captured))
    for _ in range(ROUNDS):
        for site, site_times in zip(sites, times, strict=True):
            connections[DEFAULT_DB_ALIAS] = site.database
            started = time.perf_counter()
            action(site)
            site_times.append(1000 * (time.perf_counter() - started))
    return [Cost(median(site_times), count) for site_times, count in zip(times, queries, strict=True)]


def _get(index: int, site: Site) -> None:
    case = site.cases[index]
    response = site.client.get(case.path)
    if response.status_code != 200 or response.content.count(case.shows.encode()) < case.times:
        raise RuntimeError(
            f"{case.path} with {site.size:,} incidents answered HTTP {response.status_code}, and should have shown "
            f"{case.shows!r} {case.times} times."
        )

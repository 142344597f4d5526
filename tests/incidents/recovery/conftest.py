import secrets
from contextlib import closing
from datetime import date, timedelta

import duckdb
import psycopg
import pytest
import yaml
from django.template.loader import render_to_string

from approvals.decisions import RUN_PLAN, approve
from approvals.executor import run_plan
from approvals.handlers import Hooks
from approvals.models import Work
from approvals.policy import Kind
from incidents.core.effects.context import SendContext
from incidents.core.effects.execution import build_handlers
from incidents.policy import load_policy
from incidents.policy.snapshots import take_snapshot
from incidents.recovery.effects import run
from incidents.recovery.plans.periods import Period
from incidents.recovery.plans.recover import choose_recovery
from lineage.core.snapshot import Asset
from lineage.core.urns import encode_name
from tests.approvals.doubles import end_target_leases, end_work_leases, make_plan

ONSET = 1_750_000_000_000
PERIOD = Period(date(2026, 3, 2), date(2026, 3, 4))


def table(name, platform="duckdb", **fields):
    return Asset(f"urn:li:dataset:(urn:li:dataPlatform:{platform},{encode_name(name)},PROD)", **fields)


class Site:
    """A folder with a policy file."""

    def __init__(self, folder):
        self.folder, self.path, self.warehouses = folder, folder / "headwater.yaml", []
        self.allow()

    def allow(self, *steps, **snapshots):
        section = {"snapshots": {"folder": "snap'shots", **snapshots}, "steps": list(steps)}
        self.path.write_text(yaml.safe_dump({"warehouses": self.warehouses, "recovery": section}))

    def snapshot(self, name, at=ONSET - 1000):
        return take_snapshot(load_policy(), name, at=at)

    def recovery(self, *held, before=ONSET, damage=None, **options):
        listed = damage if isinstance(damage, list) else [damage]
        damages = {asset.urn: listed for asset in held if damage}
        return choose_recovery(load_policy(), held, before=before, damage=damages, period=PERIOD, **options)

    def file_of(self, backup):
        return next(path for path in self.folder.rglob(f"{backup.id}.*") if path.suffix != ".json")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADWATER_CONFIG", str(tmp_path / "headwater.yaml"))
    monkeypatch.setattr(run, "BEAT_SECONDS", 0.05)
    return Site(tmp_path)


class Duck:
    platform = "duckdb"
    prefix = "shop.main"

    def __init__(self, site):
        self.path = site.folder / "shop.duckdb"
        self.write_url = "duckdb:///shop.duckdb"
        site.warehouses.append({"platform": "duckdb", "url": self.write_url})

    def sql(self, statement):
        with closing(duckdb.connect(self.path)) as connection:
            return connection.execute(statement).fetchall()


class Postgres:
    platform = "postgres"

    def __init__(self, site, url, monkeypatch):
        self.url = url
        self.write_url = "${SHOP_WRITE_URL}"
        self.prefix = f"{url.rpartition('/')[2]}.public"
        self.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")
        self.sql("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO snapshot_reader")
        monkeypatch.setenv("SHOP_WRITE_URL", url)
        reader = f"postgresql://snapshot_reader:reads-only@{url.rpartition('@')[2]}"
        site.warehouses.append({"platform": "postgres", "url": reader})

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="session")
def warehouse_url(postgres_server):
    server = postgres_server.url.rpartition("/")[0]
    name = f"shop_{secrets.token_hex(3)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        connection.execute("CREATE ROLE snapshot_reader LOGIN PASSWORD 'reads-only'")
    return f"{server}/{name}"


@pytest.fixture
def duck(site):
    return Duck(site)


@pytest.fixture
def postgres(site, warehouse_url, monkeypatch):
    return Postgres(site, warehouse_url, monkeypatch)


@pytest.fixture(params=["duck", "postgres"])
def warehouse(request):
    return request.getfixturevalue(request.param)


class Worker:
    def __init__(self, site, approver):
        self.site = site
        self.approver = approver

    def approved(self, *held, changes=None, subject="recall:1"):
        plan = make_plan(kind=Kind.RECOVER, subject=subject, effects=changes or self.site.recovery(*held).changes)
        return approve(self.approver, plan.pk, plan.digest)

    def run(self, plan):
        """Gives the plan's first effect."""
        work = Work.objects.get(task=RUN_PLAN, key=plan.pk)
        run_plan(work.pk, Hooks(handlers=build_handlers(SendContext()), objection=lambda plan: None))
        plan.refresh_from_db()
        return plan.effects.first()

    def recover(self, *held):
        return self.run(self.approved(*held))

    def take_over(self, plan):
        end_work_leases()
        end_target_leases()
        return self.run(plan)


@pytest.fixture
def worker(site, make_actor, settings):
    """Tests that use it must commit: a step reports from a thread."""
    settings.HEADWATER_LEASE = settings.HEADWATER_RETRY_DELAY = timedelta(minutes=5)
    return Worker(site, make_actor("recovery-approver"))


def card(effect):
    return " ".join(render_to_string(f"plans/effects/{effect.type}.html", {"effect": effect}).split())

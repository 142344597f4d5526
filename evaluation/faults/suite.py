"""One run: start the stack, keep it busy, break it, let it settle, and judge what is left."""

import json
import shutil
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing.pool import ThreadPool
from pathlib import Path

from msgspec import Struct

from evaluation.benchmarks.stack import running
from evaluation.demo import null_rate, shop_project
from evaluation.demo.calendar import Calendar
from evaluation.doubles.github import NAME, TOKEN
from evaluation.estate.records import Estate
from evaluation.faults.cases import describe
from evaluation.faults.client import Client
from evaluation.faults.collection import observe
from evaluation.faults.injection import CATALOG_TIMEOUT_SECONDS, FaultInjector
from evaluation.faults.observation import Observation
from evaluation.faults.promises import judge
from evaluation.faults.recorders import READ_TOKEN, WRITE_TOKEN, WatchedCatalog, WatchedGitHub, WriteRecorder
from evaluation.faults.schedule import FAMILIES, QUICK_KINDS, Fault, schedule
from evaluation.faults.target import Target, wait_until
from evaluation.faults.workload import Workload
from lineage.core.errors import InvalidInput
from lineage.core.times import now

FAULTS_AT_ONCE = 4
# In seconds. A dead worker's claim on a repository takes two minutes to end.
SETTLE_SECONDS = 150
SETTINGS = {
    "HEADWATER_LEASE_SECONDS": "3",
    "HEADWATER_SWEEP_SECONDS": "1",
    "HEADWATER_RETRY_DELAY_SECONDS": "0.5",
    "HEADWATER_RETRY_MAX_DELAY_SECONDS": "2",
    # Faults come so thick that one piece of work can meet more than the usual six.
    "HEADWATER_RETRY_ATTEMPTS": "30",
    "HEADWATER_STEADY_SECONDS": "0.1",
    "DATAHUB_GMS_TOKEN": READ_TOKEN,
    "DATAHUB_WRITE_TOKEN": WRITE_TOKEN,
    "GITHUB_TOKEN": TOKEN,
}


class Outcome(Struct, frozen=True, kw_only=True):
    seed: int
    seconds: int
    # Faults, by kind.
    struck: dict[str, int]
    missed: dict[str, int]
    workload: dict[str, int]
    # For each promise, its breaches.
    promises: dict[str, list[str]]


def run(count: int, seed: int, report: Callable[[str], None]) -> Outcome:
    if not shutil.which("git"):
        raise InvalidInput("The fault suite opens a pull request, which needs git. Install it.")
    started = time.monotonic()
    recorder = WriteRecorder()
    estate = Estate(now())
    calendar = Calendar(now(), now())
    faults = schedule(count, seed)
    fix = null_rate.build(estate, calendar)
    cases = describe(estate, 30 + 4 * count, seed)
    run_ended = threading.Event()
    faults_ended = threading.Event()
    posting = threading.Event()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headwater-faults-")))
        shop_project.make_repositories(folder, calendar)
        github = stack.enter_context(WatchedGitHub(folder / shop_project.REMOTE, recorder))
        catalog = stack.enter_context(WatchedCatalog(recorder))
        catalog.load_records(estate.records)
        # An MCP server would take seconds to start after each kill, so it is given a port of ours that refuses.
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        urls = {"GITHUB_API_URL": github.url, "DATAHUB_MCP_URL": f"http://127.0.0.1:{refusing.getsockname()[1]}"}
        report(f"Starting Headwater for {count} faults, with seed {seed} ...")
        target = Target(stack.enter_context(running(catalog, _policy(folder), **SETTINGS, **urls)))
        stack.enter_context(closing(target.broker))
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(run_ended.set)
        stack.callback(faults_ended.set)
        people = (("responder", "responder", "auditor"), ("approver", "catalog-approver", "code-approver"))
        responder, approver = pool.map(
            lambda person: Client(target.url, target.token(*person), run_ended, posting), people
        )

        workload = Workload(catalog, responder, approver, run_ended)
        workload.fix(fix)
        feeding = pool.submit(workload.feed, cases, faults_ended)
        hits = _inject_all(FaultInjector(target, catalog, recorder, posting), faults, report)
        faults_ended.set()
        feeding.result()
        report("Waiting for the work to end ...")
        wait_until(SETTLE_SECONDS, lambda: workload.is_done() and not target.stuck_work(), 0.3)
        run_ended.set()
        observed = observe(target, responder, catalog.url, workload.workload_log, list(recorder.writes), github.pulls)
    return Outcome(
        seed=seed,
        seconds=round(time.monotonic() - started),
        struck=Counter(sorted(fault.kind for fault, hit in zip(faults, hits, strict=True) if hit)),
        missed=Counter(sorted(fault.kind for fault, hit in zip(faults, hits, strict=True) if not hit)),
        workload=_count_work(observed),
        promises=judge(observed),
    )


def _count_work(observed: Observation) -> dict[str, int]:
    verdicts = Counter(decision.verdict for decision in observed.workload_log.decisions)
    holds = Counter(hold["state"] for hold in observed.holds)
    return {
        "alerts": len(observed.workload_log.acknowledged),
        "incidents": len(observed.incidents),
        "approvals": verdicts["approve"],
        "rejections": verdicts["reject"],
        "writes": len(observed.writes),
        "pull_requests": len(observed.pulls),
        "holds_cleared": holds["cleared"],
        "holds_kept": holds["active"],
        "audit_entries": len(observed.audit),
    }


def _inject_all(injector: FaultInjector, faults: Sequence[Fault], report: Callable[[str], None]) -> list[bool]:
    """Faults overlap, but a server is killed only once it is back."""
    turns = {name: threading.Lock() for name in (*FAMILIES, *QUICK_KINDS)}

    def inject_in_turn(number: int, fault: Fault) -> bool:
        with turns[fault.kind if fault.kind in QUICK_KINDS else fault.family]:
            time.sleep(fault.pause)
            hit = injector.inject(fault)
        report(f"Fault {number} of {len(faults)}, {fault.kind}: {'struck' if hit else 'found nothing to strike'}")
        return hit

    # Unlike an executor's, these threads are not waited for after Ctrl-C.
    with ThreadPool(FAULTS_AT_ONCE) as pool:
        return pool.starmap(inject_in_turn, enumerate(faults, 1), chunksize=1)


def _policy(folder: Path) -> str:
    repository = {"project": "shop", "path": str(folder / shop_project.CLONE), "base": "main", "github": NAME}
    limits = {"catalog_timeout": f"{CATALOG_TIMEOUT_SECONDS}s"}
    recovery = {"verify_every": "30s"}
    return json.dumps({"limits": limits, "recovery": recovery, "repositories": [repository]})

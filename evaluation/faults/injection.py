"""Injecting one fault. Each method returns once the fault is over, and says whether it hit anything."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import redis
import requests

from evaluation.faults.observation import GITHUB
from evaluation.faults.recorders import READ_TOKEN, WRITE_TOKEN, Call, Trap, WriteRecorder
from evaluation.faults.schedule import Fault
from evaluation.faults.target import Target, wait_until
from evaluation.sandbox import Sandbox
from evaluation.sandbox.rest.faults import Fault as CatalogFault
from evaluation.sandbox.rest.faults import any_request, any_write

# In seconds.
WAIT_SECONDS = 60
CATALOG_TIMEOUT_SECONDS = 2
LAG_SECONDS = 2
AIMS: dict[str, Callable[[Call], bool]] = {
    "tag or incident": lambda call: call.writes in ("globalTags", "incidentInfo"),
    "document": lambda call: call.writes == "documentInfo",
    "pull request": lambda call: call.writes == GITHUB and call.body.endswith(b"/pulls"),
}


def _begins_next_effect(call: Call) -> bool:
    """A diagnosis is published as a tag and then an incident, which is read first. By then the tag is recorded."""
    return call.token == WRITE_TOKEN and call.follows == "globalTags" and b"incidentInfo" in call.body


@dataclass
class FaultInjector:
    target: Target
    catalog: Sandbox
    recorder: WriteRecorder
    # Set by the workload as it sends a change.
    posting: threading.Event

    def inject(self, fault: Fault) -> bool:
        if fault.family == "catalog":
            return self._disturb_catalog(fault)
        match fault.kind:
            case "worker-before-send" | "worker-before-record":
                return self._kill_worker_mid_request(
                    "write", fault, AIMS[fault.aim], lands=fault.kind == "worker-before-record"
                )
            case "worker-after-record":
                return self._kill_worker_mid_request("write", fault, _begins_next_effect)
            case "worker-reading":
                return self._kill_worker_mid_request("read", fault, lambda call: call.token == READ_TOKEN)
            case "web-killed":
                return self._kill("web", self._web_answers)
            case "broker-killed":
                return self._kill("broker", self.target.broker_answers)
            case "broker-flushed":
                return wait_until(WAIT_SECONDS, self._flush, 0.002)
            case "postgres-killed":
                return self._kill("postgres", self.target.database_answers)
        raise ValueError(f"There is no fault named {fault.kind}.")

    def _disturb_catalog(self, fault: Fault) -> bool:
        faults = self.catalog.faults
        when = any_write if fault.variant else any_request
        match fault.kind:
            case "catalog-times-out":
                return _wait_until_triggered(faults.answer_late(CATALOG_TIMEOUT_SECONDS + 1, when=when))
            case "catalog-throttles":
                return _wait_until_triggered(faults.refuse(429, times=3, when=when))
            case "catalog-forgets":
                return _wait_until_triggered(faults.forget_writes(times=1 + fault.variant))
            case "catalog-lags":
                return self._lag()
        raise ValueError(f"There is no fault named {fault.kind}.")

    def _kill_worker_mid_request(
        self, queue: str, fault: Fault, when: Callable[[Call], bool], *, lands: bool = False
    ) -> bool:
        """Kills the worker while it waits for an answer, so that we know exactly how far it had got."""
        killed = []

        def kill() -> None:
            processes = self.target.processes(f"worker-{queue}")
            killed.append(self.target.kill(processes if fault.variant else processes[1:]))

        return self.recorder.wait_for_trap(Trap(when, kill, lands), WAIT_SECONDS) and any(killed)

    def _kill(self, service: str, is_up: Callable[[], bool]) -> bool:
        """Kills the service just as the workload sends an alert, a decision or a recall's request."""
        if not wait_until(WAIT_SECONDS, is_up):
            return False
        processes = self.target.processes(service)
        self.posting.clear()
        struck = self.posting.wait(WAIT_SECONDS)
        # About when the request is being served.
        time.sleep(0.01)
        struck = struck and self.target.kill(processes)
        wait_until(WAIT_SECONDS, lambda: not any(process.is_running() for process in processes[:1]) and is_up(), 0.2)
        return struck

    def _web_answers(self) -> bool:
        with suppress(OSError), requests.Session() as session:
            session.trust_env = False
            return session.get(f"{self.target.url}/healthz", timeout=5).ok
        return False

    def _flush(self) -> bool:
        """Flushes the broker only while a task message is waiting, so that one is really lost."""
        script = "if redis.call('EXISTS', 'read', 'write') > 0 then redis.call('FLUSHALL') return 1 end return 0"
        with suppress(redis.RedisError):
            return bool(self.target.broker.eval(script, 0))
        return False

    def _lag(self) -> bool:
        """It counts as a hit once a write has been held back from the indexes, and a query was answered without it."""
        log = self.catalog.requests
        before = len(self.catalog.writes)
        self.catalog.faults.lag_indexes()
        try:
            if not wait_until(WAIT_SECONDS, lambda: len(self.catalog.writes) > before):
                return False
            since = len(log)
            time.sleep(LAG_SECONDS)
            return wait_until(WAIT_SECONDS, lambda: any(request.operation for request in log[since:]))
        finally:
            self.catalog.faults.lag_indexes(0)


def _wait_until_triggered(fault: CatalogFault) -> bool:
    wait_until(WAIT_SECONDS, lambda: fault.remaining == 0)
    fault.remaining = 0
    return fault.struck > 0

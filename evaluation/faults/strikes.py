"""Inflicting one fault. Each says whether it really struck, and returns once it is over."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import redis
import requests

from evaluation.faults.observation import GITHUB
from evaluation.faults.schedule import Fault
from evaluation.faults.target import Target, within
from evaluation.faults.witnesses import READ_TOKEN, WRITE_TOKEN, Call, Trap, Witness
from evaluation.sandbox import Sandbox
from evaluation.sandbox.rest.faults import Fault as Armed
from evaluation.sandbox.rest.faults import any_request, any_write

# In seconds.
PATIENCE = 60
CATALOG_TIMEOUT = 2
LAG = 2
AIMS: dict[str, Callable[[Call], bool]] = {
    "tag or incident": lambda call: call.writes in ("globalTags", "incidentInfo"),
    "document": lambda call: call.writes == "documentInfo",
    "pull request": lambda call: call.writes == GITHUB and call.body.endswith(b"/pulls"),
}


def _begins_next_effect(call: Call) -> bool:
    """A diagnosis is published as a tag and then an incident, which is read first. By then the tag is recorded."""
    return call.token == WRITE_TOKEN and call.follows == "globalTags" and b"incidentInfo" in call.body


@dataclass
class Saboteur:
    target: Target
    catalog: Sandbox
    witness: Witness
    # Set by the workload as it sends a change.
    posting: threading.Event

    def strike(self, fault: Fault) -> bool:
        faults = self.catalog.faults
        when = any_write if fault.variant else any_request
        match fault.kind:
            case "worker-before-send" | "worker-before-record":
                return self._ambush("write", fault, AIMS[fault.aim], lands=fault.kind == "worker-before-record")
            case "worker-after-record":
                return self._ambush("write", fault, _begins_next_effect)
            case "worker-reading":
                return self._ambush("read", fault, lambda call: call.token == READ_TOKEN)
            case "web-killed":
                return self._kill("web", self._web_answers)
            case "broker-killed":
                return self._kill("broker", self.target.broker_answers)
            case "broker-flushed":
                return within(PATIENCE, self._flush, 0.002)
            case "postgres-killed":
                return self._kill("postgres", self.target.database_answers)
            case "catalog-times-out":
                return _met(faults.answer_late(CATALOG_TIMEOUT + 1, when=when))
            case "catalog-throttles":
                return _met(faults.refuse(429, times=3, when=when))
            case "catalog-forgets":
                return _met(faults.forget_writes(times=1 + fault.variant))
            case "catalog-lags":
                return self._lag()
        raise ValueError(f"There is no fault named {fault.kind}.")

    def _ambush(self, queue: str, fault: Fault, when: Callable[[Call], bool], *, lands: bool = False) -> bool:
        """The worker dies while it waits for the answer, so it is known how far it had got."""
        killed = []

        def kill() -> None:
            killed.append(self.target.kill(self.target.processes(f"worker-{queue}")[0 if fault.variant else 1 :]))

        return self.witness.lie_in_wait(Trap(when, kill, lands), PATIENCE) and any(killed)

    def _kill(self, service: str, is_up: Callable[[], bool]) -> bool:
        """Just as an alert, a decision or a recall's request is sent."""
        if not within(PATIENCE, is_up):
            return False
        processes = self.target.processes(service)
        self.posting.clear()
        struck = self.posting.wait(PATIENCE)
        # About when the request is being served.
        time.sleep(0.01)
        struck = struck and self.target.kill(processes)
        within(PATIENCE, lambda: not any(one.is_running() for one in processes[:1]) and is_up(), 0.2)
        return struck

    def _web_answers(self) -> bool:
        with suppress(OSError), requests.Session() as session:
            session.trust_env = False
            return session.get(f"{self.target.url}/healthz", timeout=5).ok
        return False

    def _flush(self) -> bool:
        """Only while a message about a row of work is waiting, so that one is lost."""
        script = "if redis.call('EXISTS', 'read', 'write') > 0 then redis.call('FLUSHALL') return 1 end return 0"
        with suppress(redis.RedisError):
            return bool(self.target.broker.eval(script, 0))
        return False

    def _lag(self) -> bool:
        """It has struck once a write has been kept from the indexes, and a query has been answered without it."""
        log = self.catalog.requests
        before = len(self.catalog.writes)
        self.catalog.faults.lag_indexes()
        try:
            if not within(PATIENCE, lambda: len(self.catalog.writes) > before):
                return False
            since = len(log)
            time.sleep(LAG)
            return within(PATIENCE, lambda: any(one.operation for one in log[since:]))
        finally:
            self.catalog.faults.lag_indexes(0)


def _met(fault: Armed) -> bool:
    within(PATIENCE, lambda: fault.remaining == 0)
    fault.remaining = 0
    return fault.struck > 0

"""A team at work. It repeats a request that got no answer, and never retries a plan, a diagnosis or a map."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from evaluation.demo.calendar import Scenario
from evaluation.estate.records import Estate
from evaluation.faults.cases import OPENING, Case, repair
from evaluation.faults.client import Client, OutOfTime
from evaluation.faults.observation import Decision, Diary, Json
from evaluation.sandbox import Sandbox
from lineage.core.times import now

AT_ONCE = 4
MOST_OPEN = 10
# In seconds. A case that has waited so long makes room for another, so that faults always find work to strike.
STALLED = 10
BETWEEN_CASES = 0.7


class Workload:
    def __init__(self, catalog: Sandbox, responder: Client, approver: Client, over: threading.Event) -> None:
        self.diary = Diary()
        self._catalog = catalog
        self._responder = responder
        self._approver = approver
        self._over = over
        self._moved: dict[str, float] = {}
        self._threads: list[threading.Thread] = []

    def feed(self, cases: Iterable[Case], enough: threading.Event) -> None:
        for case in cases:
            self._begin(case.name, self._handle, case)
            while not enough.wait(BETWEEN_CASES) and self._is_busy():
                pass
            if enough.is_set() and self.diary.cases > len(OPENING):
                return

    def fix(self, scenario: Scenario) -> None:
        self._begin("fix", self._fix, scenario)

    def is_done(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads)

    def note_head(self) -> None:
        self.diary.heads.append(self._responder.get("audit/?limit=1")["results"][0]["hash"])

    def _is_busy(self) -> bool:
        waits = [time.monotonic() - self._moved[name] for name in list(self.diary.unfinished)]
        return len(waits) >= MOST_OPEN or sum(wait < STALLED for wait in waits) >= AT_ONCE

    def _begin(self, name: str, story: Callable[[str, Any], None], subject: object) -> None:
        def tell() -> None:
            with suppress(OutOfTime):
                story(name, subject)
                self.note_head()
                del self.diary.unfinished[name]

        self._step(name, "its alerts to be taken")
        self.diary.cases += 1
        self._threads.append(threading.Thread(target=tell, name=name, daemon=True))
        self._threads[-1].start()

    def _fix(self, name: str, scenario: Scenario) -> None:
        path = self._report(name, [scenario.asset], scenario.column)
        self._decide(name, path, "pull_request", "approve")

    def _handle(self, name: str, case: Case) -> None:
        path = self._report(name, [case.source, case.view, case.source], "amount")
        self._decide(name, path, "publish", case.verdict)
        if not case.recall:
            return
        self._responder.post(f"{path}recall/", reason="Bad amounts")
        self._decide(name, path, "contain", "approve")
        if case.recall == "proven":
            estate = Estate(now())
            self.diary.repaired |= dict.fromkeys(repair(estate, case), estate.ingested_at / 1000)
            self._catalog.load_records(estate.records)
        asked = self._responder.post(f"{path}recall/verify/", reason="It may have been repaired")["recall"]
        if case.recall == "proven":
            self._decide(name, path, "close", "approve")
        else:
            self._await(name, "a verification", path, lambda one: one["recall"]["examined_at"] != asked["examined_at"])

    def _report(self, name: str, assets: list[str], column: str | None) -> str:
        """Gives the path of their incident."""
        for number, asset in enumerate(assets):
            alert = self._responder.post("alerts/", asset=asset, column=column, id=f"{name}-{number}")
            self.diary.acknowledged.append((alert["id"], f"{name}-{number}"))
        alert = self._await(name, "an incident", f"alerts/{alert['id']}/", lambda one: one["state"] == "grouped")
        return f"incidents/{alert['incident']}/"

    def _decide(self, name: str, path: str, kind: str, verdict: str) -> None:
        """Until such a plan has ended as it was decided: a newer one may take the place of the first."""

        def pending(incident: Json) -> list[Json]:
            return [plan for plan in incident["plans"] if (plan["kind"], plan["state"]) == (kind, "pending")]

        while True:
            plan = pending(self._await(name, f"a {kind} plan", path, pending))[-1]
            if not verdict:
                return
            decision = Decision(time.time(), verdict, plan)
            at = f"plans/{plan['id']}/"
            self.diary.decisions.append(decision)
            taken = self._approver.post(f"{at}{verdict}/", digest=plan["digest"])
            ended = self._await(name, f"plan {plan['id']} to end", at, _has_ended)
            if not (taken or ended["decisions"]):
                self.diary.decisions.remove(decision)
            if ended["state"] != "superseded":
                return

    def _await(self, name: str, what: str, path: str, condition: Callable[[Json], object]) -> Json:
        self._step(name, what)
        while True:
            if self._over.wait(min(2, 0.25 + (time.monotonic() - self._moved[name]) / 8)):
                raise OutOfTime
            found: Json = self._responder.get(path)
            if condition(found):
                return found

    def _step(self, name: str, what: str) -> None:
        self._moved[name] = time.monotonic()
        self.diary.unfinished[name] = what


def _has_ended(plan: Json) -> bool:
    return plan["state"] not in ("pending", "approved", "running")

"""Using all of the demo, so that its processes have loaded what they ever will."""

import html
import re
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

import requests

from evaluation.benchmarks.stack import Stack, wait_for

READERS = ("admin", "auditor", "responder", "recovery-approver")
LINK = re.compile(r'(?:href|src|hx-get)="(/(?!/)[^"#]*)')
VISITS_PER_KIND = 5
# No page of the demo links to these.
UNLINKED = (
    "/api/v1/schema/",
    "/api/v1/docs/",
    "/api/v1/incidents/",
    "/api/v1/plans/",
    "/api/v1/holds/",
    "/account/slack/",
    "/account/pagerduty/",
    "/assets/suggestions/?q=orders",
    "/incidents/1/assistance/",
)
# Following links must have reached these, or it did not get far.
MUST_REACH = (
    "/incidents/N/diagnoses/N/lineage/",
    "/incidents/N/recall/",
    "/incidents/N/postmortem/",
    "/plans/N/",
    "/holds/N/",
    "/inbox/N/",
    "/gate/checks/N/",
    "/trust/N/",
    "/assets/",
    "/people/N/",
    "/audit/",
    "/reports/",
    "/evaluation/",
)


def use_everything(stack: Stack, demo: Any) -> None:
    """Publishes every scenario's diagnosis, recalls one with a real restore and dbt build, and gates and grades."""
    stack.call("responder", "alerts/", asset="no.such.table")
    opened = {
        name: stack.call("responder", "incidents/", asset=scenario["asset"], column=scenario["column"] or "")["id"]
        for name, scenario in demo["scenarios"].items()
    }
    _wait_for_state(stack, f"incidents/{opened.pop('trap')}/", "healthy")
    for incident in opened.values():
        _apply(stack, stack.pending(incident, "publish"))
    _apply(stack, _run_job(stack, "gate/baselines/", model="churn_risk")["plan"], "ml-approver")
    _run_job(stack, "gate/checks/", model="churn_risk")
    _run_job(stack, "trust/batches/", type="dataset")
    recalled = opened["revenue"]
    stack.call("responder", f"incidents/{recalled}/recall/", reason="Benchmark")
    _apply(stack, stack.pending(recalled, "contain"))
    _apply(stack, stack.pending(recalled, "recover"), "recovery-approver")
    _apply(stack, stack.pending(recalled, "close"))
    holds = stack.call("responder", f"incidents/{recalled}/")["recall"]["holds"]
    model = next(hold for hold in holds if hold["asset"].startswith("urn:li:mlModel:"))
    _apply(stack, stack.call("responder", f"holds/{model['id']}/rollback/", reason="Benchmark"), "ml-approver")
    stack.call("responder", f"incidents/{opened['failed-job']}/resolve/", reason="Benchmark")
    stack.pending(opened["failed-job"], "publish")


def read_every_page(url: str, users: Mapping[str, Any]) -> set[str]:
    """Signs in as several people and follows every link, a few times for each kind. Gives the kinds that answered."""
    served = set()
    for name in READERS:
        with requests.Session() as browser:
            browser.trust_env = False
            form = browser.get(f"{url}/login/", timeout=60).text
            (token,) = set(re.findall(r'name="csrfmiddlewaretoken" value="([^"]+)"', form))
            login = {"username": name, "password": users[name]["password"], "csrfmiddlewaretoken": token}
            browser.post(f"{url}/login/", login, timeout=60).raise_for_status()
            served |= _follow_links(browser, url)
    if missed := sorted(set(MUST_REACH) - served):
        raise RuntimeError(f"These kinds of page were never served: {', '.join(missed)}")
    return served


def _follow_links(browser: requests.Session, url: str) -> set[str]:
    waiting = deque(["/", *UNLINKED])
    seen = set()
    visits = Counter[str]()
    served = set()
    while waiting:
        path = waiting.popleft()
        # Pages are of one kind if they differ only in ids and query values.
        kind = re.sub(r"(?<=/)\d+(?=/)|(?<==)[^&]*", "N", path)
        if path in seen or visits[kind] >= VISITS_PER_KIND:
            continue
        seen.add(path)
        visits[kind] += 1
        answer = browser.get(url + path, timeout=60, allow_redirects=False)
        if answer.status_code >= 500:
            raise RuntimeError(f"{path} answered HTTP {answer.status_code}.")
        if answer.status_code == 200 and not path.startswith("/static/"):
            served.add(kind.partition("?")[0])
            waiting.extend(map(html.unescape, LINK.findall(answer.text)))
    return served


def _run_job(stack: Stack, path: str, **body: object) -> Any:
    return _wait_for_state(stack, f"{path}{stack.call('responder', path, **body)['id']}/", "done")


def _apply(stack: Stack, plan: Any, role: str = "catalog-approver") -> None:
    stack.approve(plan, role)
    _wait_for_state(stack, f"plans/{plan['id']}/", "applied")


def _wait_for_state(stack: Stack, path: str, expected: str) -> Any:
    def finished() -> Any:
        resource = stack.call("responder", path)
        return None if resource["state"] in ("open", "diagnosing", "approved", "running") else resource

    if (resource := wait_for(finished, path, 0.5))["state"] != expected:
        raise RuntimeError(f"{path} ended as {resource['state']}.")
    return resource

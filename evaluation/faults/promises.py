"""The promises, as pure checks of an observation. Each yields the ways in which it was broken."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from math import inf

from evaluation.faults.observation import GITHUB, Json, Observation

ACTIVE = "urn:li:tag:headwater-recall-active"
CLEARED = "urn:li:tag:headwater-recall-cleared"
Permit = tuple[str, str, tuple[str, ...]]


def lost_alerts(seen: Observation) -> Iterator[str]:
    alerts = {alert["id"]: alert for alert in seen.alerts}
    diagnosed = {incident["id"] for incident in seen.incidents if incident["diagnosis"]}
    for number, name in seen.diary.acknowledged:
        if number not in alerts or alerts[number]["external_id"] != name:
            yield f"Alert {number} ({name}) was acknowledged, and is gone."
        elif alerts[number]["incident"] not in diagnosed:
            yield f"Alert {number} ({name}) reached no diagnosed incident."


def unapproved_writes(seen: Observation) -> Iterator[str]:
    """By the approvals that the workload sent, not by those that the product says it has."""
    since: dict[Permit, float] = {}
    for decision in (one for one in seen.diary.decisions if one.verdict == "approve"):
        for permit in (permit for effect in decision.plan["effects"] for permit in _permits(effect)):
            since[permit] = min(decision.at, since.get(permit, inf))
    for write in seen.writes:
        if write.at < since.get((write.urn, write.aspect, write.detail), inf):
            yield f"No plan had been approved for {' '.join((write.aspect, *write.detail))} on {write.urn}."


def _permits(effect: Json) -> list[Permit]:
    target = effect["target"]
    content = effect["content"]
    match effect["type"]:
        case "add_tag":
            return [(target, "globalTags", ("add", content["tag"])), (content["tag"], "tagProperties", ())]
        case "remove_tag":
            return [(target, "globalTags", ("remove", content["tag"]))]
        case "raise_incident" | "resolve_incident":
            return [(content["urn"], "incidentInfo", ())]
        case "save_document":
            documents = (content["urn"], content["folder"])
            return [(urn, aspect, ()) for urn in documents for aspect in ("documentInfo", "subTypes")]
        case "open_pull_request":
            return [(target, GITHUB, ())]
    return []


def duplicates(seen: Observation) -> Iterator[str]:
    causes = (cause for one in seen.incidents if one["diagnosis"] for cause in one["diagnosis"]["causes"])
    counted = {
        "stored alerts are": [alert["external_id"] for alert in seen.alerts],
        "incidents blame": [cause["asset"] for cause in causes],
        "DataHub entities are": [f"{title} on {asset}" for asset, title in seen.entities.values()],
        "pull requests are": [pull["title"] for pull in seen.pulls],
    }
    for what, names in counted.items():
        yield from (f"{count} {what} {name}." for name, count in Counter(names).items() if count > 1)


def unproven_releases(seen: Observation) -> Iterator[str]:
    """The workload asks for no waiver, and knows when it gave each asset its proof."""
    repaired = seen.diary.repaired
    for hold in (hold for one in seen.incidents if one["recall"] for hold in one["recall"]["holds"]):
        if hold["state"] != "active":
            released = datetime.fromisoformat(hold["released_at"]).timestamp()
            if not hold["proof"] or released < repaired.get(hold["asset"], inf):
                yield f"{hold['asset']} was {hold['state']} without proof."
    for write in seen.writes:
        if write.detail in (("add", CLEARED), ("remove", ACTIVE)) and write.at < repaired.get(write.urn, inf):
            yield f"{write.urn} was marked as cleared in DataHub without proof."


def audit_gaps(seen: Observation) -> Iterator[str]:
    if seen.audit_complaint:
        yield seen.audit_complaint
    for head in sorted(set(seen.diary.heads) - {entry["hash"] for entry in seen.audit}):
        yield f"The log once ended at {head}, and no longer has that entry."
    recorded = {(entry["action"], entry["subject"]) for entry in seen.audit}
    for decision in seen.diary.decisions:
        if (f"plan.{decision.verdict}", f"plan:{decision.plan['id']}") not in recorded:
            yield f"The log lacks the decision on plan {decision.plan['id']}."


def abandoned_work(seen: Observation) -> Iterator[str]:
    yield from (f"{case} still waits for {what}." for case, what in seen.diary.unfinished.items())
    yield from seen.stuck_work
    for plan in seen.plans:
        if plan["state"] in ("approved", "running", "failed"):
            yield f"Plan {plan['id']} ({plan['kind']}) is {plan['state']}. {plan['reason']}".strip()


def unkept_writes(seen: Observation) -> Iterator[str]:
    tags: dict[str, dict[str, bool]] = defaultdict(dict)
    for plan in seen.plans:
        for effect in (effect for effect in plan["effects"] if effect["state"] == "applied"):
            content = effect["content"]
            if "tag" in content:
                tags[effect["target"]][content["tag"]] = effect["type"] == "add_tag"
            elif "urn" in content and content["urn"] not in seen.entities:
                yield f"Plan {plan['id']} counts {content['urn']} as written, and DataHub lacks it."
            elif "branch" in content and content["branch"] not in [pull["head"]["ref"] for pull in seen.pulls]:
                yield f"Plan {plan['id']} counts its pull request as opened, and GitHub lacks it."
    for asset, wanted in tags.items():
        for tag in (tag for tag, present in wanted.items() if present != (tag in seen.tags.get(asset, ()))):
            yield f"{tag} counts as {'added to' if wanted[tag] else 'removed from'} {asset}, and DataHub differs."


PROMISES: dict[str, Callable[[Observation], Iterator[str]]] = {
    "no acknowledged alert is lost": lost_alerts,
    "no write without approval": unapproved_writes,
    "no duplicate incident, document or pull request": duplicates,
    "no asset is cleared without proof": unproven_releases,
    "the audit chain is whole": audit_gaps,
    "all work resumes without a person": abandoned_work,
    "a write counts only once it is there": unkept_writes,
}


def judge(seen: Observation) -> dict[str, list[str]]:
    """For each promise, its breaches."""
    return {promise: list(check(seen)) for promise, check in PROMISES.items()}

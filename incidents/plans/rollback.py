"""The `rollback` plan: every alias on a suspect version goes to the last version trained before the contamination."""

from approvals.errors import Conflict
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.models import Hold
from incidents.plans.effects import Content
from lineage.core.registry import Version
from lineage.core.times import iso, spoken
from lineage.core.urns import PLATFORM, encode_name, parse_urn, platform_of
from lineage.proof.versions import Standing


class MoveAlias(Content, frozen=True, kw_only=True):
    type = "move_alias"
    model: str
    alias: str
    # Where the alias was at planning. MLflow has no compare-and-set, so this is checked just before the write.
    previous: int
    version: int
    # When that version was registered, in milliseconds, which tells it from a later one with its number.
    created: int
    run: str
    trained_by: str


def rollback(hold: Hold, standing: Standing, reason: str, chosen: int | None = None) -> Proposal:
    """Raises Conflict when there is nothing to move, or nowhere to move it."""
    name, suspect, target = standing.name, standing.suspect_aliases(), standing.rollback_target(chosen)
    if standing.version(standing.held.number) is None and not suspect:
        raise Conflict(f"MLflow has no version {standing.held.number} of {name}, and no alias on a suspect version.")
    if not suspect:
        raise Conflict(f"No alias of {name} points to a suspect version, so there is nothing to roll back.")
    if target is None:
        before = spoken(standing.onset if standing.last_good is None else standing.last_good)
        wanted = f"earlier ready version that was trained before {before}"
        raise Conflict(
            f"Version {chosen} of {name} is not an {wanted}." if chosen else f"{name} has no {wanted}. Retrain it."
        )
    moves = [
        MoveAlias(
            model=name,
            alias=alias,
            previous=number,
            version=target.number,
            created=target.created,
            run=target.run_id,
            trained_by=iso(target.trained_by or target.created),
        )
        for alias, number in suspect.items()
    ]
    recall, incident = hold.recall, hold.recall.incident
    return Proposal(
        kind=Kind.ROLLBACK,
        subject=incident.subject("rollback", hold.pk),
        topic=incident.key,
        fingerprint=hold.key,
        title=f"Roll {name} back to version {target.number}",
        summary=_summary(standing, target, reason),
        effects=tuple(move.on(_group(hold.asset, name)) for move in moves),
        requesters=frozenset([*incident.requesters, *recall.requesters]),
        domains=frozenset(hold.domains or [""]),
        ml=True,
    )


def _group(urn: str, name: str) -> str:
    """The target is the registered model, so that the plans of its several versions take turns."""
    parsed = parse_urn(urn)
    env = parsed.parts[-1] if parsed else "PROD"
    return f"urn:li:mlModelGroup:({PLATFORM}{platform_of(urn)},{encode_name(name)},{env})"


def _summary(standing: Standing, target: Version, reason: str) -> str:
    made = "finished training" if target.run else "has no training run, and was registered"
    sentences = [f"Version {target.number} {made} at {spoken(target.trained_by or target.created)}."]
    if standing.last_good is None:
        sentences.append(
            f"Warning: the bad data was first seen at {spoken(standing.onset)}, but nobody knows when it began, so "
            "this version may be contaminated too. Approving this plan vouches for it."
        )
    else:
        sentences.append(f"The data was still good at {spoken(standing.last_good)}.")
    sentences.append("Deployments stay held until they report a clean version.")
    return " ".join([*sentences, *([f"Reason: {reason}"] if reason else [])])

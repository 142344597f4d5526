"""The `rollback` plan: every alias on a suspect version goes to the last version trained before the contamination."""

from collections.abc import Sequence

from approvals.errors import Conflict
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.core.plans import Content, Wording
from incidents.models import Hold
from lineage.core.registry import Version
from lineage.core.times import format_time, iso
from lineage.core.urns import group_of
from lineage.proof.versions import ModelVersions


class MoveAlias(Content, frozen=True, kw_only=True):
    type = "move_alias"
    wording = Wording(planned="Roll back", done="Rolled back")
    handler = "incidents.recalls.effects.aliases.move_alias_handler"

    model: str
    alias: str
    # Where the alias was at planning. MLflow has no compare-and-set, so this is checked just before the write.
    previous: int
    version: int
    # When that version was registered, in milliseconds, which tells it from a later one with its number.
    created: int
    run: str
    trained_by: str


def rollback(
    hold: Hold, standing: ModelVersions, reason: str, chosen: int | None = None, others: Sequence[ModelVersions] = ()
) -> Proposal:
    """Raises Conflict if no alias needs moving, or no version can take it.

    `others` is the same model as each other recall that holds a version of it sees it.
    """
    name = standing.name
    suspect = standing.suspect_aliases()
    target = standing.rollback_target(chosen, others)
    if standing.version(standing.held.number) is None and not suspect:
        raise Conflict(f"MLflow has no version {standing.held.number} of {name}, and no alias on a suspect version.")
    if not suspect:
        raise Conflict(f"No alias of {name} points to a suspect version, so there is nothing to roll back.")
    if target is None:
        raise Conflict(_why_no_target(standing, others, chosen))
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
    recall = hold.recall
    incident = hold.recall.incident
    return Proposal(
        kind=Kind.ROLLBACK,
        subject=incident.subject("rollback", hold.pk),
        topic=incident.key,
        fingerprint=hold.key,
        title=f"Roll {name} back to version {target.number}",
        summary=_summary(standing, others, target, reason),
        # The target is the registered model, so that the plans of its several versions take turns.
        effects=tuple(move.on(group_of(hold.asset, name)) for move in moves),
        requesters=frozenset([*incident.requesters, *recall.requesters]),
        domains=frozenset(hold.domains or [""]),
        ml=True,
    )


def _why_no_target(standing: ModelVersions, others: Sequence[ModelVersions], chosen: int | None) -> str:
    name = standing.name
    before = format_time(standing.onset if standing.last_good is None else standing.last_good)
    wanted = f"earlier ready version that was trained before {before}"
    if any(other.held.number == chosen for other in others):
        return f"Version {chosen} of {name} is held by another recall. Choose another, or retrain it."
    if chosen:
        return f"Version {chosen} of {name} is not an {wanted}."
    choices = [number for number in standing.held.registered.versions if standing.rollback_target(number, others)]
    if not choices:
        return f"{name} has no {wanted}{' and is free of other recalls' if others else ''}. Retrain it."
    doubt = "nobody knows when the bad data began" if standing.last_good is None else "another recall holds the model"
    return (
        f"No earlier version of {name} is known to be clean, since {doubt}. Retrain it; or, if you can vouch for a "
        f"version such as {max(choices)}, ask for that one by its number."
    )


def _summary(standing: ModelVersions, others: Sequence[ModelVersions], target: Version, reason: str) -> str:
    made = "finished training" if target.run else "has no training run, and was registered"
    sentences = [f"Version {target.number} {made} at {format_time(target.trained_by or target.created)}."]
    if standing.last_good is None:
        sentences.append(
            f"Warning: the bad data was first seen at {format_time(standing.onset)}, "
            "but nobody knows when it began, so "
            "this version may be contaminated too. Approving this plan vouches for it."
        )
    else:
        sentences.append(f"The data was still good at {format_time(standing.last_good)}.")
    if not all(other.is_known_clean(target) for other in others):
        sentences.append("Warning: the bad data of another recall may have reached this version.")
    sentences.append("Deployments stay held until they report a clean version.")
    if reason:
        sentences.append(f"Reason: {reason}")
    return " ".join(sentences)

"""A recall's `contain` and `close` plans."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from approvals.canonical import digest
from approvals.plans import Change, Proposal
from approvals.policy import Kind
from incidents.core.plans import Content
from incidents.diagnosis.plans import AT_RISK
from incidents.integrations.datahub.plans.contents import AddTag, RemoveTag, SaveDocument
from incidents.models import Hold, HoldState, Recall, RecallState, Tagging
from incidents.recalls.plans.document import recall_document
from lineage.core.urns import OURS, names

ACTIVE_TAG = AddTag(
    tag=f"urn:li:tag:{OURS}recall-active",
    name="RECALL_ACTIVE",
    description="Bad data reached this asset, and it is not yet proven clean. Do not rely on it.",
)
CLEARED_TAG = AddTag(
    tag=f"urn:li:tag:{OURS}recall-cleared",
    name="RECALL_CLEARED",
    description="This asset was recalled, and Headwater has since proven it clean.",
)


def proposal(recall: Recall, kind: Kind, subject: str, holds: Iterable[Hold], **fields: object) -> Proposal:
    """What every plan of a recall has in common."""
    incident = recall.incident
    blank = Proposal(
        kind=kind,
        subject=subject,
        topic=incident.key,
        fingerprint="",
        title="",
        effects=(),
        requesters=frozenset({*incident.requesters, *recall.requesters}),
        domains=frozenset(domain for hold in holds for domain in hold.domains or [""]),
    )
    return replace(blank, **fields)


def containment(recall: Recall, holds: Sequence[Hold], cleared_before: Collection[str]) -> Proposal:
    """`cleared_before` are the assets on which an earlier close may have left RECALL_CLEARED."""
    subject = recall.incident.subject(Kind.CONTAIN)
    drift = [one for one in recall.incident.drift if one["subject"] != recall.incident.key]
    lost = {one["target"] for one in drift if one["type"] == AddTag.type}
    blocking = [hold for hold in holds if hold.blocks and recall.state != RecallState.WITHDRAWN]
    wanted = [hold for hold in blocking if _awaits_tags(hold) or hold.asset in lost]
    changes = _contain(wanted, [hold for hold in wanted if hold.asset in cleared_before])
    if wanted or (blocking and any(one["type"] == SaveDocument.type for one in drift)):
        changes.append(recall_document(recall, holds))
    repair = drift and all(hold.asset in lost for hold in wanted)
    return proposal(
        recall,
        Kind.CONTAIN,
        subject,
        wanted or [hold for hold in holds if hold.is_cause],
        fingerprint=digest(*sorted([*(hold.asset for hold in wanted), *(str(one["effect"]) for one in drift)])),
        title="Restore the recall's marks in DataHub" if repair else f"Contain {_names(wanted)}",
        summary="DataHub no longer shows them. The holds stood all along."
        if repair
        else "Tags each asset RECALL_ACTIVE, and ML assets AT_RISK too, and saves the recall's document.",
        effects=tuple(changes),
    )


def closure(recall: Recall, holds: Sequence[Hold], ever_tagged: Collection[str]) -> Proposal:
    """`ever_tagged` are the assets that any recall may have tagged: one that closed first left its tag to the last."""
    done = [hold for hold in holds if hold.state != HoldState.ACTIVE and hold.tagging != Tagging.UNTAGGED]
    replaced = [hold for hold in done if hold.state == HoldState.REPLACED]
    released = [hold for hold in done if not hold.blocks]
    tagged = [hold for hold in released if hold.asset in ever_tagged]
    withdrawn = recall.state == RecallState.WITHDRAWN
    cleared = [hold for hold in done if hold.state == HoldState.CLEARED]
    over = all(hold.state != HoldState.ACTIVE for hold in holds if hold.is_cause) and not withdrawn
    changes: list[Change] = []
    if tagged or (replaced and not withdrawn) or (done and over):
        changes += _each(RemoveTag(tag=ACTIVE_TAG.tag), tagged)
        changes += _each(RemoveTag(tag=AT_RISK.tag), [hold for hold in tagged if hold.is_ml])
        changes += [] if withdrawn else _contain(replaced, replaced)
        changes += [*_each(CLEARED_TAG, cleared), recall_document(recall, holds)]
        changes += (replace(change, fallback=True) for change in _contain(cleared, cleared))
    left = sum(hold.state == HoldState.ACTIVE for hold in holds)
    return proposal(
        recall,
        Kind.CLOSE,
        recall.incident.subject(Kind.CLOSE),
        done,
        fingerprint=f"{recall.revision}:{digest(*sorted(hold.asset for hold in done))}",
        title=f"{'Lift' if withdrawn else 'Close'} the recall of {_names(done)}",
        summary=f"Removes the recall's tags: {len(cleared):,} proven clean, {len(released) - len(cleared):,} waived."
        + (f" Replaced, but still contaminated and tagged: {_names(replaced)}." if replaced else "")
        + (f" {left:,} stay{'s' if left == 1 else ''} held and tagged." if left else "")
        + (" If that cannot be read back, the proven ones are tagged and held again." if cleared else ""),
        effects=tuple(changes),
    )


def _awaits_tags(hold: Hold) -> bool:
    """A replaced version gets its tags from the close."""
    return hold.state == HoldState.ACTIVE and hold.tagging != Tagging.TAGGED


def _contain(holds: Sequence[Hold], cleared: Sequence[Hold]) -> list[Change]:
    return [
        *_each(ACTIVE_TAG, holds),
        *_each(AT_RISK, [hold for hold in holds if hold.is_ml]),
        *_each(RemoveTag(tag=CLEARED_TAG.tag), cleared),
    ]


def _each(content: Content, holds: Iterable[Hold]) -> list[Change]:
    """Causes first, and then by type, since one request writes to one type of entity."""
    return [content.on(hold.asset) for hold in sorted(holds, key=lambda one: (not one.is_cause, one.type, one.asset))]


def _names(holds: Sequence[Hold]) -> str:
    return names([hold.asset for hold in sorted(holds, key=lambda one: (not one.is_cause, one.pk))], 2)

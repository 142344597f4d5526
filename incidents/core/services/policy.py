"""The policy in force, and the record of its changes."""

import hashlib

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import canonical, storable
from approvals.models import AuditEntry
from incidents.core.events import POLICY_CHANGE
from incidents.policy import Policy, load_policy

SUBJECT = "policy"


def current_policy() -> Policy:
    """Audits a policy that differs from the last one recorded, before anything is done under it."""
    policy = load_policy()
    sections = storable(policy)
    # Other sections can hold a password, so only their digests are kept.
    summary: dict[str, object] = {
        name: hashlib.sha256(canonical(section)).hexdigest()[:16] for name, section in sections.items()
    }
    summary["approvals"] = _without_defaults(sections["approvals"])
    before = AuditEntry.objects.filter(topic=SUBJECT).order_by("-id").values_list("after", flat=True).first()
    if before != summary:
        audit.record(Actor.system(), POLICY_CHANGE, SUBJECT, before=before, after=summary)
    return policy


def _without_defaults(value: object) -> object:
    """Drops the keys whose values are empty, at every depth."""
    if not isinstance(value, dict):
        return value
    cleaned = {key: _without_defaults(item) for key, item in value.items()}
    return {key: item for key, item in cleaned.items() if item}

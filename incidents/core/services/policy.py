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
    shown: dict[str, object] = {
        name: hashlib.sha256(canonical(section)).hexdigest()[:16] for name, section in sections.items()
    }
    shown["approvals"] = _without_defaults(sections["approvals"])
    before = AuditEntry.objects.filter(topic=SUBJECT).order_by("-id").values_list("after", flat=True).first()
    if before != shown:
        audit.record(Actor.system(), POLICY_CHANGE, SUBJECT, before=before, after=shown)
    return policy


def _without_defaults(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: kept for key, item in value.items() if (kept := _without_defaults(item))}

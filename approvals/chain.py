"""Checking the audit log."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from approvals.audit import GENESIS
from approvals.errors import Invalid
from approvals.models import AuditEntry
from approvals.signing import key_id

PAGE = 2000


class Verification(Struct, frozen=True):
    outcome: Literal["intact", "broken", "wrong_key"]
    message: str
    # How many entries were found good, and the hash of the last of them.
    checked: int
    head: str
    broken_at: int | None = None


def verify(known_head: str | None = None) -> Verification:
    """Walk the whole chain in constant memory. `known_head` must be on it; entries may have followed."""
    key = key_id()
    checked = 0
    previous = GENESIS
    has_known_head = known_head in (None, GENESIS)
    for entry in _entries():
        if flaw := _find_flaw(entry, checked + 1, previous, key):
            if checked == 0 and entry.key_id != key and not _was_key_ever_used(key):
                message = (
                    f"The log was signed with key {entry.key_id}, and HEADWATER_AUDIT_KEY is key {key}. "
                    "If you are sure of the key, the whole log has been replaced."
                )
                return Verification("wrong_key", message, checked, previous)
            return Verification("broken", flaw, checked, previous, broken_at=checked + 1)
        checked = entry.id
        previous = entry.hash
        has_known_head = has_known_head or entry.hash == known_head
    if not has_known_head:
        message = f"No entry has that head: the log was cut after entry {checked}, or the head is another log's."
        return Verification("broken", message, checked, previous, broken_at=checked + 1)
    return Verification("intact", f"The audit log is intact. Entries: {checked}.", checked, previous)


def require_current_key() -> None:
    """For commands that may run without the servers' settings. One entry under another key breaks the log for good."""
    last = AuditEntry.objects.order_by("-id").values_list("key_id", flat=True).first()
    if last not in (None, key_id()):
        raise Invalid(
            f"The audit log is being signed with key {last}, and this command has key {key_id()}, so nothing was "
            "done. Give it the servers' HEADWATER_AUDIT_KEY."
        )


def _entries() -> Iterator[AuditEntry]:
    entries = AuditEntry.objects.order_by("id")
    page = list(entries[:PAGE])
    while page:
        yield from page
        page = list(entries.filter(id__gt=page[-1].id)[:PAGE])


def _find_flaw(entry: AuditEntry, number: int, previous: str, key: str) -> str | None:
    if entry.id > number:
        return f"Entry {number} is missing; the next is {entry.id}."
    is_signed = entry.hash == entry.signature()
    if not is_signed and entry.key_id != key:
        return f"Entry {entry.id} names another key ({entry.key_id}): it is forged, or a process ran with a wrong key."
    if not is_signed or entry.key_id != key:
        return f"Entry {entry.id} was altered or forged."
    if entry.previous != previous:
        return f"Entry {entry.id} does not follow the entry before it: one of them is from another copy of the log."
    return None


def _was_key_ever_used(key: str) -> bool:
    """Whether anything shows that the log was written under our key, even with its key ids rewritten."""
    first_page = AuditEntry.objects.order_by("id")[:PAGE]
    if AuditEntry.objects.filter(key_id=key).exists():
        return True
    return any(entry.hash == entry.signature() for entry in first_page)

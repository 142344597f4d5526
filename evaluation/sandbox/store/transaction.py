"""Turns a batch of proposals into rows, or refuses all of it. Nothing is stored here."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from evaluation.sandbox.errors import Invalid, PreconditionFailed
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.proposals import Proposal, system_metadata
from evaluation.sandbox.model.validation import validated
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store import properties
from evaluation.sandbox.store.patches import parse_patch, patched
from evaluation.sandbox.store.primary import PrimaryStore
from evaluation.sandbox.store.rows import Row, next_row


class Change(msgspec.Struct, frozen=True, gc=False):
    proposal: Proposal
    row: Row
    previous: Row | None = None

    @property
    def is_no_op(self) -> bool:
        return self.previous is not None and self.previous.version == self.row.version


def checked(proposal: Proposal) -> Proposal:
    """The proposal with its value validated, or its patch parsed."""
    is_patch = proposal.change == "PATCH"
    return replace(
        proposal, value=parse_patch(proposal.value) if is_patch else validated(proposal.aspect, proposal.value)
    )


def plan_changes(primary: PrimaryStore, proposals: Sequence[Proposal]) -> list[Change]:
    """The proposals have been `checked`. An entity's first write also gives it its key and default aspects."""
    new: dict[str, list[Proposal]] = {}
    for proposal in proposals:
        if proposal.entity.key.name not in primary.rows(proposal.urn):
            new.setdefault(proposal.urn, []).append(proposal)
    changes = [
        Change(default, next_row(None, default, default.value))
        for batch in new.values()
        for default in _defaults(batch)
    ]
    staged: dict[tuple[str, str], Row] = {}
    for proposal in proposals:
        if proposal.aspect.is_timeseries:
            changes.append(Change(proposal, Row(proposal.value, proposal.system, proposal.stamp)))
        elif proposal.aspect is not proposal.entity.key:
            key = proposal.urn, proposal.aspect.name
            current = staged.get(key) or primary.rows(proposal.urn).get(proposal.aspect.name)
            if change := _versioned(primary, proposal, current, is_new_entity=proposal.urn in new):
                staged[key] = change.row
                changes.append(change)
    return changes


def _versioned(primary: PrimaryStore, proposal: Proposal, current: Row | None, *, is_new_entity: bool) -> Change | None:
    previous = current.value if current else None
    value = proposal.value
    if proposal.change == "PATCH":
        if value.is_generic:
            # DataHub rebuilds such a proposal without its headers and run id, so no precondition applies to it.
            proposal = replace(proposal, headers=None, system=system_metadata(None, proposal.stamp))
        value = validated(proposal.aspect, patched(proposal.aspect.name, previous, value, proposal.stamp.time))
    if not _meets_preconditions(proposal, current, is_new_entity=is_new_entity):
        return None
    if proposal.aspect.name == "structuredProperties":
        value = properties.checked_assignments(primary, proposal.urn, value, previous)
    elif proposal.aspect.name == "propertyDefinition":
        properties.check_definition(primary, proposal.urn, value, previous)
    elif proposal.aspect.name == "ownership":
        value = {**value, "ownerTypes": _owner_types(value["owners"])}
    return Change(proposal, next_row(current, proposal, value), current)


def _meets_preconditions(proposal: Proposal, current: Row | None, *, is_new_entity: bool) -> bool:
    """False if the proposal is to be skipped in silence. Raises if it is to be refused."""
    creates = proposal.change in ("CREATE", "CREATE_ENTITY")
    actual = "-1" if creates or current is None else str(current.version)
    if (expected := proposal.header("if-version-match")) not in (None, actual):
        raise PreconditionFailed(f"Expected version {expected}, actual version {actual}")
    exists = current is not None if proposal.change == "CREATE" else not is_new_entity
    if not (creates and exists):
        return True
    if proposal.header("if-none-match") == "*":
        return False
    what = "aspect" if proposal.change == "CREATE" else "entity key"
    raise Invalid(f"Cannot perform {proposal.change} since the {what} already exists.")


def owner_type(owner: Json) -> str:
    return str(owner.get("typeUrn", f"urn:li:ownershipType:__system__{owner['type'].lower()}"))


def _owner_types(owners: list[Json]) -> dict[str, list[str]]:
    by_type: dict[str, dict[str, None]] = {}
    for owner in owners:
        by_type.setdefault(owner_type(owner).replace(".", "%2E"), {})[owner["owner"]] = None
    return {name: list(urns_of_owners) for name, urns_of_owners in by_type.items()}


def _defaults(batch: list[Proposal]) -> Iterator[Proposal]:
    first = batch[0]
    entity = first.entity
    key = urns.key_of(first.urn)
    values: dict[str, Json] = {}
    if "browsePathsV2" in entity.aspects:
        values["browsePathsV2"] = {"path": _browse_path(entity.name, key)}
    if "dataPlatformInstance" in entity.aspects and (platform := urns.platform_of(first.urn)):
        values["dataPlatformInstance"] = {"platform": platform}
    for proposal in batch:
        values.pop(proposal.aspect.name, None)
    for name, value in {entity.key.name: key, **values}.items():
        yield replace(first, aspect=entity.aspects[name], change="CREATE", value=value, headers=None)


def _browse_path(entity_type: str, key: Json) -> list[Json]:
    if entity_type == "dataJob":
        return [{"id": key["flow"], "urn": key["flow"]}]
    folders = [part for part in key["name"].split(".") if part][:-1] if entity_type == "dataset" else []
    return [{"id": folder} for folder in folders or ["Default"]]

"""Resolves what a person typed to one version of an ML model."""

import re
from collections.abc import Collection

import msgspec

from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogError, InvalidInput
from lineage.core.urns import entity_type, name_of
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.neighbours import read_neighbours
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.search.spellings import WHAT_TO_TYPE

MODEL = "mlModel"
GROUP = "mlModelGroup"
HOW_TO_NAME = "Give the name, URN or DataHub URL of a model version or its group."


class Version(msgspec.Struct, frozen=True):
    urn: str
    groups: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    # Empty when the text was the URN itself.
    note: str = ""
    # The group that the text named, if it named no version.
    asked_group: str = ""


def find_version(catalog: Catalog, given: str) -> Version:
    """A group stands for its newest version."""
    urn, note = _resolve_model(catalog, given)
    group = ""
    if entity_type(urn) == GROUP:
        group = urn
        urn = _newest_version(catalog, urn)
        note = f"Resolved {given.strip()} to {urn}, the newest version of {name_of(group)}."
    if entity_type(urn) != MODEL:
        raise InvalidInput(f"{name_of(urn)} is a {entity_type(urn)}. The gate takes an ML model or a model group.")
    return read_version(catalog, urn, note, group)


def read_version(catalog: Catalog, urn: str, note: str, asked_group: str) -> Version:
    """A version without owners or domains has its group's."""
    model = read_entities(catalog, [urn])[urn]
    groups = read_entities(catalog, model.groups).values()
    owners = model.owners or tuple(sorted({owner for group in groups for owner in group.owners}))
    domains = model.domains or tuple(sorted({domain for group in groups for domain in group.domains}))
    return Version(urn, model.groups, owners, domains, note, asked_group)


def _resolve_model(catalog: Catalog, given: str) -> tuple[str, str]:
    """A model often shares its name with its table, and a group with each of its versions."""
    try:
        resolved = resolve(catalog, given)
    except AssetUnknown as error:
        raise AssetUnknown(str(error).replace(WHAT_TO_TYPE, HOW_TO_NAME)) from None
    except AssetAmbiguous as error:
        candidates = _groups_and_lone_models(catalog, error.candidates)
        if len(candidates) != 1:
            raise
        return candidates[0], f"Resolved {given.strip()} to {candidates[0]}."
    return resolved.urn, resolved.note


def _groups_and_lone_models(catalog: Catalog, urns: Collection[str]) -> list[str]:
    """The model groups among the URNs, and the models that belong to none of those groups."""
    groups = [urn for urn in urns if entity_type(urn) == GROUP]
    models = read_entities(catalog, [urn for urn in urns if entity_type(urn) == MODEL]).values()
    return [*groups, *(model.urn for model in models if set(model.groups).isdisjoint(groups))]


def versions_of(catalog: Catalog, group: str) -> list[str]:
    """Oldest first."""
    [members] = read_neighbours(catalog, [group], "UPSTREAM")
    if members.shortfall:
        raise CatalogError(f"The versions of {name_of(group)} are not all known. {members.shortfall}")
    models = read_entities(catalog, (urn for urn in members.linked if entity_type(urn) == MODEL)).values()
    versions = [model for model in models if model.presence in ("present", "restricted")]
    all_dated = all(model.created for model in versions)
    versions.sort(key=lambda model: (model.created if all_dated else 0, _numbers_in_name(model.urn), model.urn))
    return [model.urn for model in versions]


def _newest_version(catalog: Catalog, group: str) -> str:
    if not (versions := versions_of(catalog, group)):
        raise AssetUnknown(f"DataHub has no version of {name_of(group)}.")
    return versions[-1]


def _numbers_in_name(urn: str) -> list[int]:
    """So that version 10 comes after version 9."""
    return [int(digits) for digits in re.findall("[0-9]{1,18}", name_of(urn))]

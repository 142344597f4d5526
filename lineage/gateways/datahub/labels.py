"""What tags and glossary terms say of an asset: that its values must not show in evidence, or that it is critical."""

import re
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from lineage.core.snapshot import Asset
from lineage.core.urns import entity_type, name_of
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.entities import Entity

NAMED_BY = {"tag": "tagProperties", "glossaryTerm": "glossaryTermInfo"}


def find_labels(catalog: Catalog, labels: Iterable[str], names: Collection[str]) -> tuple[dict[str, str], set[str]]:
    """Of these tags and terms, those with one of the names, each with its own; and those that cannot be read.

    Those made in DataHub's pages have a random id, and must be read.
    """
    wanted = {name.casefold() for name in names}
    called = {label: name_of(label) for label in labels}
    unreadable: set[str] = set()
    for kind, aspect in NAMED_BY.items():
        unread = sorted(
            label for label in called if entity_type(label) == kind and not _is_one_of(called[label], wanted)
        )
        for chunk in chunks(unread if wanted else []):
            found, refused = catalog.permitted_aspects(kind, {label: {aspect: 0} for label in chunk})
            called.update((label, aspects[aspect]["value"].get("name", "")) for label, aspects in found.items())
            unreadable.update(refused)
    return {label: name for label, name in called.items() if _is_one_of(name, wanted)}, unreadable


def _named(catalog: Catalog, entities: Mapping[str, Entity], names: Collection[str]) -> set[str]:
    found, unreadable = find_labels(catalog, (label for one in entities.values() for _, label in one.labels), names)
    # What cannot be read may be one of them.
    return unreadable.union(found)


def _is_one_of(name: str, wanted: set[str]) -> bool:
    """Sources qualify them, as in `dbt:pii` and `Classification.PII`."""
    return name.casefold() in wanted or re.split("[.:]", name.casefold())[-1] in wanted


def mark_sensitive(
    catalog: Catalog, assets: Mapping[str, Asset], entities: Mapping[str, Entity], names: Collection[str]
) -> dict[str, Asset]:
    """By entity, as `assets` is. A table's label covers all its columns, unless some are labelled themselves."""
    labels = _named(catalog, entities, names)
    marked = dict(assets)
    for urn, asset in assets.items():
        if labels and (
            on := {column for one in asset.urns for column, label in entities[one].labels if label in labels}
        ):
            columns = tuple(replace(column, sensitive=column.name in on) for column in asset.columns)
            marked[urn] = replace(asset, columns=columns, sensitive=not any(column.sensitive for column in columns))
    return marked


def mark_critical(
    catalog: Catalog, assets: Mapping[str, Asset], entities: Mapping[str, Entity], names: Collection[str]
) -> dict[str, Asset]:
    labels = _named(catalog, entities, names)
    return {
        urn: replace(asset, critical=any(label in labels for one in asset.urns for _, label in entities[one].labels))
        for urn, asset in assets.items()
    }

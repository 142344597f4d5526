"""Resolving hundreds of names in a few requests. Whatever is not plain is left to `resolve`."""

from collections.abc import Collection, Sequence

from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogForbidden, InvalidInput, LineageError
from lineage.core.snapshot import Asset
from lineage.gateways.datahub.client import Catalog, Rejected, chunks
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.resolve import meant_among, name_filters, named_by, resolve, search
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.gateways.datahub.spellings import looks_like_urn, spellings

NAMES_A_SEARCH = 100
MOST_MATCHES = 2000


def resolve_many(catalog: Catalog, names: Collection[str]) -> dict[str, str | LineageError]:
    """Each name's URN, or what is wrong with it. Raises when the catalog itself is at fault."""
    found: dict[str, str | LineageError] = {}
    forms = {}
    for name in names:
        try:
            forms[name] = spellings(name)
        except InvalidInput as error:
            found[name] = error
    if len(forms) > 1:
        urns = {name: spelt[0] for name, spelt in forms.items() if looks_like_urn(spelt[0])}
        found |= _present(catalog, urns)
        for chunk in chunks([name for name in forms if name not in urns], NAMES_A_SEARCH):
            found |= _searched(catalog, {name: forms[name] for name in chunk})
    for name in (name for name in forms if name not in found):
        try:
            found[name] = resolve(catalog, name).urn
        except (AssetUnknown, AssetAmbiguous, CatalogForbidden) as error:
            found[name] = error
    return found


def _present(catalog: Catalog, urns: dict[str, str]) -> dict[str, str]:
    try:
        entities = read_entities(catalog, set(urns.values()))
    except Rejected:
        # DataHub refuses a whole batch for one URN that breaks its rules.
        return {}
    return {name: urn for name, urn in urns.items() if entities[urn].presence == "present"}


def _searched(catalog: Catalog, forms: dict[str, Sequence[str]]) -> dict[str, str]:
    matches = search(catalog, "*", name_filters([one for spelt in forms.values() for one in spelt]), count=MOST_MATCHES)
    if len(matches) >= MOST_MATCHES:
        return {}
    fitting = {name: named_by(matches, spelt)[0] for name, spelt in forms.items()}
    assets = merge_siblings(read_entities(catalog, {urn for urns in fitting.values() if len(urns) > 1 for urn in urns}))
    meant = {name: meant_among([assets.get(urn) or Asset(urn) for urn in urns]) for name, urns in fitting.items()}
    return {name: urns[0] for name, urns in meant.items() if len(urns) == 1}

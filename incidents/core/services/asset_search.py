"""Finding assets for a person who waits: in DataHub if it answers at once, and otherwise among those we know."""

from datetime import timedelta

from msgspec import Struct

from incidents.alerts.services.outages import ONGOING
from incidents.core.services.asset_records import has_page, remembered, remembered_like
from incidents.core.services.lookup import impatient_catalog
from lineage.core.errors import AssetAmbiguous, AssetUnknown, LineageError
from lineage.core.snapshot import Asset
from lineage.core.urns import name_of
from lineage.gateways.datahub.spellings import looks_like_urn, spellings

PATIENCE = timedelta(seconds=1.5)
UNREACHABLE = "DataHub is unreachable."


class Found(Struct, frozen=True):
    assets: list[Asset]
    # Why these come from our own records, if they do.
    problem: str = ""


def search_assets(text: str, most: int) -> Found:
    """Raises InvalidInput for text that can name no asset."""
    forms = _readings(text)
    problem = UNREACHABLE
    if not ONGOING.exists():
        from lineage.gateways.datahub.suggestions import suggest, with_siblings

        try:
            with impatient_catalog(PATIENCE) as catalog:
                return Found(with_siblings(catalog, forms) if has_page(text) else suggest(catalog, text, most))
        except LineageError as error:
            problem = str(error)
    return Found((_by_urn(forms) if looks_like_urn(forms[0]) else remembered_like(text))[:most], problem)


def identify(given: str) -> Found:
    """One asset, unless the name fits none or several. Raises InvalidInput as `search_assets` does."""
    forms = _readings(given)
    problem = UNREACHABLE
    gone = False
    if not ONGOING.exists():
        from lineage.gateways.datahub.resolve import resolve
        from lineage.gateways.datahub.suggestions import with_siblings

        try:
            with impatient_catalog(PATIENCE) as catalog:
                assets = with_siblings(catalog, forms) if has_page(given) else []
                if not assets and (not has_page(given) or not remembered(given)):
                    assets = with_siblings(catalog, [resolve(catalog, given).urn])
            if assets:
                return Found(assets[:1])
            raise AssetUnknown(given)
        except AssetAmbiguous:
            return Found([])
        except AssetUnknown:
            problem = "DataHub does not have this asset."
            gone = True
        except LineageError as error:
            problem = str(error)
    if looks_like_urn(forms[0]):
        return Found(_by_urn(forms) or ([] if gone else [Asset(forms[0])]), problem)
    ending = f".{given}".casefold()
    named = [
        asset.urn
        for asset in remembered_like(given)
        if any(f".{name_of(urn)}".casefold().endswith(ending) for urn in asset.urns)
    ]
    return Found([remembered(urn) or Asset(urn) for urn in named[:2]], problem)


def _readings(text: str) -> list[str]:
    """A feature table or a deployment can be held, though no walk starts from one."""
    return [text] if has_page(text) and text.isprintable() else spellings(text)


def _by_urn(urns: list[str]) -> list[Asset]:
    return next(([asset] for urn in urns if (asset := remembered(urn))), [])

"""Keeping the titles of the BI assets that were read from DataHub."""

from incidents.models.titles import AssetTitle, stored_titles
from lineage.core.titles import Titles


def remember_titles(titles: Titles) -> None:
    """Only changes are written, in order of URN, so that workers seldom wait for each other's rows."""
    stored = stored_titles(titles)
    changed = [AssetTitle(urn, title) for urn, title in sorted(titles.items()) if stored.get(urn) != title]
    AssetTitle.objects.bulk_create(
        changed, update_conflicts=True, unique_fields=["urn"], update_fields=["title"], batch_size=1000
    )

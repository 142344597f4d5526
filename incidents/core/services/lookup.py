"""Resolving an asset's name in DataHub during a request, so that a mistake is reported at once."""

from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec.structs import replace

from approvals.access import require
from approvals.actors import Actor
from approvals.roles import Role
from incidents.core.events import INCIDENT_OPEN
from incidents.policy import load_policy
from lineage.core.errors import CatalogError, CatalogUnavailable, InvalidInput
from lineage.gateways.datahub.search.spellings import spellings
from lineage.gateways.datahub.settings import CatalogSettings

if TYPE_CHECKING:
    from lineage.gateways.datahub.client import Catalog

CATALOG_TIMEOUT = timedelta(seconds=3)


def open_catalog_for_request(timeout: timedelta = CATALOG_TIMEOUT) -> "Catalog":
    """A client with a short timeout and no retries, for a request that a person waits on."""
    # The SDK is 40 MB, which a web process that only takes alerts never needs.
    from lineage.gateways.datahub.client import Catalog

    limits = load_policy().limits
    limits = replace(limits, catalog_timeout=min(timeout, limits.catalog_timeout))
    return Catalog(CatalogSettings.for_reading(), limits, retries=0)


def look_up(actor: Actor, given: str) -> dict[str, str]:
    """Arguments for `open_incident`. Raises for a malformed, unknown or ambiguous name.

    When DataHub cannot be asked, the incident opens all the same: the worker asks again, and shows why if it fails.
    """
    require(actor, Role.RESPONDER, INCIDENT_OPEN, "incidents")
    spellings(given)
    from lineage.gateways.datahub.search.resolve import resolve

    try:
        with open_catalog_for_request() as catalog:
            resolved = resolve(catalog, given)
    except (CatalogUnavailable, CatalogError, InvalidInput):
        return {"given": given}
    return {"given": given, "asset": resolved.urn, "note": resolved.note}

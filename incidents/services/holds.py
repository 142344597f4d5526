"""Whether an asset is held: the question that pipelines ask before they run."""

from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q, QuerySet
from msgspec import Struct
from msgspec.structs import replace

from approvals.errors import Conflict
from incidents.models import Hold, HoldState, Recall, RecallState
from incidents.policy import load_policy
from lineage.core.asset_rules import AssetRule
from lineage.core.errors import AssetUnknown, CatalogUnavailable
from lineage.core.observations import Held
from lineage.core.snapshot import Asset
from lineage.core.times import millis
from lineage.core.urns import encode_name, parse_urn
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.spellings import spellings

PATIENCE = timedelta(seconds=10)
# DataHub keeps no lineage of these, and finds them by no name.
OFF_THE_GRAPH = ("mlFeatureTable", "mlModelDeployment")
HOLDS = Hold.objects.select_related("recall").order_by("pk")
ACTIVE = HOLDS.filter(state=HoldState.ACTIVE)


class MapUnfinished(Conflict):
    code = "map_unfinished"


class Standing(Struct, frozen=True):
    asset: str
    held: bool
    holds: list[Hold]


def named(holds: QuerySet[Hold], given: str) -> QuerySet[Hold]:
    """By URN, alias, dbt id or table name, without asking the catalog."""
    given = given.strip()
    forms = [given] if _is_off_the_graph(given) else spellings(given)
    if (exact := holds.filter(urns__overlap=forms)).exists():
        return exact
    last = encode_name(given.rpartition(".")[2])
    rules = [AssetRule(form) for form in forms if "*" not in form and "?" not in form]
    near = holds.filter(Q(asset__icontains=last) | Q(dbt_id__iexact=given))
    return holds.filter(pk__in=[hold.pk for hold in near if any(rule.matches(hold.as_asset) for rule in rules)])


def held_among(assets: Collection[Asset]) -> tuple[Held, ...]:
    """Until a recall is fully mapped, nothing says that its bad data keeps to some columns."""
    own = {urn: asset.urn for asset in assets for urn in asset.urns}
    features = [asset.urn for asset in assets if asset.type == "mlFeature"]
    found = set()
    for hold in ACTIVE.filter(Q(urns__overlap=list(own)) | Q(type="mlFeatureTable", parents__overlap=features)):
        mapped = hold.recall.complete and hold.recall.state != RecallState.DETECTED
        columns, store = tuple(hold.columns if mapped else ()), hold.asset if hold.type == "mlFeatureTable" else ""
        for urn in own.keys() & (hold.parents if store else hold.urns):
            found.add(Held(own[urn], hold.recall.incident_id, millis(hold.created_at), columns, store))
    return tuple(sorted(found))


def standing(given: str, *, inputs: bool = False) -> Standing:
    """Never says "not held" of a name that it cannot place: it raises, as it does while a map may yet reach it."""
    # The SDK is 40 MB, which a web process that only takes alerts never needs.
    from lineage.gateways.datahub.client import Catalog
    from lineage.gateways.datahub.crawl import Crawl
    from lineage.gateways.datahub.entities import read_entities
    from lineage.gateways.datahub.inputs import read_inputs
    from lineage.gateways.datahub.resolve import resolve

    given, limits = given.strip(), load_policy().limits
    limits = replace(limits, catalog_timeout=min(PATIENCE, limits.catalog_timeout))
    with Catalog(CatalogSettings.for_reading(), limits) as catalog:
        try:
            if not _is_off_the_graph(given):
                urn = resolve(catalog, given).urn
            elif read_entities(catalog, [urn := given])[urn].presence != "present":
                raise AssetUnknown(f"DataHub has no asset {given}.")
        except (AssetUnknown, CatalogUnavailable) as error:
            # A hold stands whether or not DataHub still knows its asset.
            unknown = isinstance(error, AssetUnknown)
            holds = [one for one in named(HOLDS, given) if one.state == HoldState.ACTIVE or one.type in OFF_THE_GRAPH]
            if len({one.asset for one in holds}) != 1 or (inputs and not unknown):
                raise
            if not unknown and all(one.state != HoldState.ACTIVE for one in holds):
                raise
            urn = holds[0].asset
        asked, own = {urn}, set[str]()
        mine = list(HOLDS.filter(urns__contains=[urn]))
        if inputs:
            asked, own = (set(), {urn}) if _is_off_the_graph(urn) else read_inputs(catalog, urn)
            asked.update(parent for hold in mine for parent in hold.parents)
        holds = list(ACTIVE.filter(urns__overlap=sorted(asked)).exclude(urns__overlap=sorted(own)))
        if not holds and (unfinished := _unfinished()):
            crawl = None if _is_off_the_graph(urn) else Crawl(catalog, urn, "UPSTREAM", lambda step: None)
            _require_out_of_reach(unfinished, urn, None if crawl is None or crawl.gaps else crawl.entities.keys(), own)
    return Standing(mine[0].asset if mine else urn, bool(holds), holds)


def _is_off_the_graph(given: str) -> bool:
    return (urn := parse_urn(given)) is not None and urn.type in OFF_THE_GRAPH


def _unfinished() -> list[Recall]:
    recalls = Recall.objects.filter(Q(complete=False) | Q(state=RecallState.DETECTED)).exclude(due_at=None)
    return list(recalls.exclude(state=RecallState.WITHDRAWN).select_related("incident__impact"))


def _require_out_of_reach(recalls: list[Recall], urn: str, above: Collection[str] | None, own: set[str]) -> None:
    """`above` is all that the asset is made from, or None if that is not known."""
    for recall in recalls:
        held = recall.holds.filter(clean_since=None).exclude(urns__overlap=sorted(own))
        radius = recall.incident.impact.value.assets if recall.incident.impact else ()
        reaches = above is None or held.filter(urns__overlap=list(above)).exists()
        if held.exists() and (reaches or any(urn in (one.asset, *one.aliases) for one in radius)):
            raise MapUnfinished(
                f"The recall of incident {recall.incident_id} is not fully mapped, and may reach this asset. "
                f"{recall.error or 'Ask again in a moment.'}"
            )

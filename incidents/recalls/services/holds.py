"""Whether an asset is held: the question that pipelines ask before they run."""

from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q, QuerySet
from msgspec import Struct
from msgspec.structs import replace

from approvals.errors import Conflict
from incidents.models import BLOCKING, WORST_FIRST, Hold, HoldState, Recall, RecallState
from incidents.policy import load_policy
from incidents.recalls.services.model_names import GROUP, group_named, holds_in_use, holds_of_versions
from lineage.core.asset_rules import AssetRule
from lineage.core.errors import AssetUnknown, CatalogUnavailable
from lineage.core.observations import Held
from lineage.core.snapshot import Asset
from lineage.core.times import millis
from lineage.core.urns import OFF_THE_GRAPH, encode_name, entity_type, parse_urn
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.spellings import spellings

PATIENCE = timedelta(seconds=10)
HOLDS = Hold.objects.select_related("recall").order_by(*WORST_FIRST)
ACTIVE = HOLDS.filter(state=HoldState.ACTIVE)
BLOCKED = HOLDS.filter(state__in=BLOCKING)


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
    for hold in BLOCKED.filter(Q(urns__overlap=list(own)) | Q(type="mlFeatureTable", parents__overlap=features)):
        mapped = hold.recall.complete and hold.recall.state != RecallState.DETECTED
        columns = tuple(hold.columns if mapped else ())
        store = hold.asset if hold.type == "mlFeatureTable" else ""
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
    from lineage.gateways.datahub.models import versions_of
    from lineage.gateways.datahub.resolve import resolve

    given = given.strip()
    limits = load_policy().limits
    limits = replace(limits, catalog_timeout=min(PATIENCE, limits.catalog_timeout))
    with Catalog(CatalogSettings.for_reading(), limits) as catalog:
        try:
            if not _is_off_the_graph(given):
                urn = resolve(catalog, given).urn
            elif read_entities(catalog, [urn := given])[urn].presence != "present":
                raise AssetUnknown(f"DataHub has no asset {given}.")
        except (AssetUnknown, CatalogUnavailable) as error:
            urn = _placed_by_holds(given, error, inputs)
            if isinstance(error, CatalogUnavailable):
                # Only "held" can be said without the catalog.
                is_group = entity_type(urn) == GROUP
                holds = holds_in_use(urn, []) if is_group else list(BLOCKED.filter(urns__contains=[urn]))
                if not holds:
                    raise
                return Standing(urn, True, holds)
        mine = list(HOLDS.filter(urns__contains=[urn]))
        is_group = entity_type(urn) == GROUP
        versions = versions_of(catalog, urn) if is_group else []
        own = set[str]()
        if inputs:
            # A registered model is trained from what its newest version was.
            built = versions[-1] if versions else urn
            asked, own = (set(), {urn}) if _is_off_the_graph(urn) else read_inputs(catalog, built)
            for hold in holds_of_versions(urn, versions) if is_group else mine:
                asked.update(hold.parents)
            # Lineage still names a replaced version, but the job that repairs its reader must be able to run.
            holds = list(ACTIVE.filter(urns__overlap=sorted(asked)).exclude(urns__overlap=sorted(own)))
        elif is_group:
            holds = holds_in_use(urn, versions)
        else:
            holds = list(BLOCKED.filter(urns__contains=[urn]))
        if not holds and (unfinished := _unfinished()):
            is_walkable = bool(versions) if is_group else not _is_off_the_graph(urn)
            crawl = Crawl(catalog, urn, "UPSTREAM", lambda step: None) if is_walkable else None
            _require_out_of_reach(unfinished, urn, None if crawl is None or crawl.gaps else crawl.entities.keys(), own)
    return Standing(mine[0].asset if mine else urn, bool(holds), holds)


def _placed_by_holds(given: str, error: AssetUnknown | CatalogUnavailable, inputs: bool) -> str:
    """A hold stands whether or not DataHub still knows its asset. Raises `error` if no hold explains the name."""
    if inputs and isinstance(error, CatalogUnavailable):
        raise error
    assets = {hold.asset for hold in named(HOLDS, given) if hold.blocks or hold.type in OFF_THE_GRAPH}
    if len(assets) == 1:
        return assets.pop()
    if not assets and (group := group_named(given)):
        return group
    raise error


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

"""What our own tables say about an asset. Nothing here asks DataHub."""

from collections.abc import Sequence

from django.db.models import BooleanField, ExpressionWrapper, F, Func, JSONField, Q, QuerySet

from incidents.gate.services.standing import with_staleness
from incidents.models import Hold, ImpactRecord, Incident, State
from incidents.models.gate import GatedModel
from incidents.models.incidents import ACTIVE
from incidents.models.trust import TrustAsset
from lineage.core.likeness import closest
from lineage.core.snapshot import Asset
from lineage.core.urns import OFF_THE_GRAPH, encode_name, is_asset_urn, name_of, parse_urn

# How many of the newest incidents, holds and blast radii are searched by name, which no index helps with.
RECENT = 2000
RECENT_RADII = 20
# Spelled as in the index impact_consumers.
CONSUMERS = Func(
    F("result"),
    template="(jsonb_path_query_array(%(expressions)s, '$.assets[*].asset') "
    "|| jsonb_path_query_array(%(expressions)s, '$.assets[*].aliases[*]'))",
    output_field=JSONField(),
)


def has_page(urn: str) -> bool:
    return is_asset_urn(urn) or ((parsed := parse_urn(urn)) is not None and parsed.type in OFF_THE_GRAPH)


def remembered(urn: str) -> Asset | None:
    """By its URN or an alias, with its other names and its owners as last seen."""
    # An expression, or the planner would walk the primary key in place of the index that finds the URN.
    newest = F("pk") * -1
    for rows in (TrustAsset.objects, Hold.objects):
        if found := rows.filter(urns__contains=[urn]).order_by(newest).values_list("urns", "owners").first():
            return Asset(found[0][0], tuple(found[0][1:]), owners=tuple(found[1]))
    if record := _radii([urn]).order_by(newest).first():
        consumer = next(one for one in record.value.assets if urn in (one.asset, *one.aliases))
        return Asset(consumer.asset, consumer.aliases, owners=consumer.owners)
    if model := gated([urn]).first():
        return Asset(urn, owners=tuple(model.owners))
    about = Incident.objects.filter(Q(asset=urn) | Q(causes__contains=[urn])).order_by(newest)
    if incident := about.select_related("diagnosis").first():
        if diagnosis := incident.diagnosis and incident.diagnosis.value:
            named = [Asset(one.asset, one.aliases) for one in diagnosis.causes]
            named.append(Asset(diagnosis.asset, diagnosis.aliases))
            return next((one for one in named if urn in one.urns), Asset(urn))
        return Asset(urn)
    return None


def remembered_like(text: str) -> list[Asset]:
    """Those with every word of the text in one of their names, the closest first."""
    words = text.casefold().split()
    longest = encode_name(max(words, key=len))
    groups: list[Sequence[str]] = [
        *TrustAsset.objects.filter(urns__icontains=longest).values_list("urns", flat=True)[:RECENT],
        *Hold.objects.order_by("-pk").values_list("urns", flat=True)[:RECENT],
        *([urn] for urn in GatedModel.objects.filter(urn__icontains=longest).values_list("urn", flat=True)[:RECENT]),
    ]
    for record in ImpactRecord.objects.order_by("-pk")[:RECENT_RADII]:
        groups += ((one.asset, *one.aliases) for one in record.value.assets)
    for asset, reached in Incident.objects.order_by("-pk").values_list("asset", "reached")[:RECENT]:
        groups += ([urn] for urn in (asset, *reached))
    assets: dict[str, Asset] = {}
    for urns in sorted(dict.fromkeys(map(tuple, groups)), key=len, reverse=True):
        if urns and assets.keys().isdisjoint(urns) and has_page(urns[0]):
            assets |= dict.fromkeys(urns, Asset(urns[0], urns[1:]))
    fitting = [urn for urn in assets if all(word in name_of(urn).casefold() for word in words)]
    return list({assets[urn].urn: assets[urn] for urn in closest(fitting, text)}.values())


def incidents_about(urns: Sequence[str], most: int) -> list[tuple[Incident, str]]:
    """Unresolved ones first, then the newest; each with the chief part that the asset played in it."""
    parts = {
        "Cause": Q(causes__overlap=list(urns)),
        "Symptom": Q(asset__in=urns),
        "In the blast radius": Q(impact__in=_radii(urns)),
    }
    incidents = Incident.objects.exclude(state=State.MERGED).defer("context", "targets", "drift", "reached")
    incidents = incidents.order_by(ExpressionWrapper(~Q(state__in=ACTIVE), BooleanField()), "-pk")
    found: dict[Incident, str] = {}
    # One query each, since no index serves their disjunction.
    for part, condition in parts.items():
        for incident in incidents.filter(condition)[:most]:
            found.setdefault(incident, part)
    return sorted(found.items(), key=lambda one: (not one[0].is_active, -one[0].pk))[:most]


def gated(urns: Sequence[str]) -> QuerySet[GatedModel]:
    """A model version, or the versions in a model group."""
    models = GatedModel.objects.filter(Q(urn__in=urns) | Q(groups__overlap=list(urns)))
    return with_staleness(models).select_related("latest", "decided").defer("footprint").order_by("-pk")


def _radii(urns: Sequence[str]) -> QuerySet[ImpactRecord]:
    reaches = Q(*(("consumers__contains", [urn]) for urn in urns), _connector=Q.OR)
    return ImpactRecord.objects.alias(consumers=CONSUMERS).filter(reaches)

"""Which asset an alert means: by a person's assignment, else by the policy's rules, else by the names that it gives."""

from collections.abc import Sequence

from msgspec import Struct

from approvals.canonical import digest, storable_text
from incidents.integrations.dbt.source import DBT
from incidents.models import Alert, Assignment
from incidents.policy.alert_rules import AlertRule, read_alert
from lineage.core.errors import AssetAmbiguous, AssetUnknown, LineageError
from lineage.core.kinds import kind_named
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.resolve_many import resolve_many

MATCHED = ("source", "sender", "asset", "column", "kind", "title", "message")
UNNAMED = "The alert names no asset. Assign one, or add a rule under `routing.rules` in the policy file."


class Naming(Struct, frozen=True):
    # To try in order.
    names: tuple[str, ...]
    ignore: bool = False
    # What a dbt run wrote or checked, unless a person or a rule has named the asset. The asset must be in its schema.
    relation: str = ""


def namings(alerts: Sequence[Alert], rules: Sequence[AlertRule]) -> dict[Alert, Naming]:
    """Also sets each alert's column, kind and `about`, where an assignment or a rule gives them."""
    readings = {
        alert: read_alert(rules, {**alert.labels, **{name: getattr(alert, name) for name in MATCHED}})
        for alert in alerts
    }
    # Alerts that differ only in a label can be about different assets.
    ruled = {alert: digest(alert.source, one.asset) for alert, one in readings.items() if one and one.asset}
    assigned = Assignment.objects.in_bulk({*(alert.about for alert in alerts), *ruled.values()}, field_name="about")
    found = {}
    for alert, reading in readings.items():
        names = (alert.asset, *alert.other_names)
        relation = alert.other_names[0] if alert.source == DBT.name and alert.other_names else ""
        if alert.about not in assigned:
            alert.about = ruled.get(alert, alert.about)
        if reading:
            names = (reading.asset, *names)
            alert.column, alert.kind = (
                storable_text(reading.column) or alert.column,
                kind_named(storable_text(reading.kind) or alert.kind),
            )
        if assignment := assigned.get(alert.about):
            names = (assignment.urn,)
            alert.column = assignment.column or alert.column
        found[alert] = Naming(
            names=tuple(dict.fromkeys(filter(None, names))),
            ignore=bool(reading and reading.ignore),
            relation="" if reading or assignment else relation,
        )
    return found


def resolve_all(catalog: Catalog, wanted: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], str | LineageError]:
    """The first of its names that resolves; else why the first did not, or the choice that one of them offers."""
    found: dict[tuple[str, ...], str | LineageError] = {(): AssetUnknown(UNNAMED)}
    for position in range(max(map(len, wanted), default=0)):
        left = {names for names in wanted if position < len(names) and not isinstance(found.get(names), str)}
        resolved = resolve_many(catalog, {names[position] for names in left})
        for names in left:
            result = resolved[names[position]]
            if names not in found or isinstance(result, str | AssetAmbiguous):
                found[names] = result
    return found

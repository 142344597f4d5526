"""Structured properties, by PATCH, so that other people's survive. No other aspect of the asset is touched."""

from approvals.handlers import Handler
from approvals.models import Effect
from incidents.core.effects.context import SendContext
from incidents.integrations.datahub.effects.handlers import datahub_handler
from incidents.integrations.datahub.effects.incidents import stamp
from incidents.integrations.datahub.effects.writer import ABSENT, Writer, pointer
from incidents.integrations.datahub.plans.contents import Property, SetProperties
from incidents.integrations.datahub.plans.read_back import properties_set, property_urn, read_properties, stored
from lineage.core.errors import CatalogError
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Json

# The assets that take structured properties in DataHub 1.5 and 1.6. Deployments do not.
TARGETS = (
    *("dataset", "dataJob", "dataFlow", "chart", "dashboard"),
    *("mlModel", "mlModelGroup", "mlFeature", "mlFeatureTable", "mlPrimaryKey"),
)
# As DataHub 1.6's own builder keys them. A patch that names its keys means the same to 1.5.
KEYS = {"properties": ["propertyUrn", "attribution\u241fsource"]}


def set_properties_handler(context: SendContext) -> Handler:
    return datahub_handler(context, set_properties, properties_set)


def set_properties(writer: Writer, effect: Effect) -> None:
    if entity_type(effect.target) not in TARGETS:
        raise CatalogError(f"DataHub takes no structured properties on {effect.target}.")
    current = read_properties(writer.catalog, effect.target)
    changed = [prop for prop in SetProperties.of(effect).properties if prop.values != current.get(prop.id, ())]
    if not changed:
        return
    writer.require_present(effect.target)
    for prop in changed:
        if prop.values:
            _define_if_missing(writer, prop)
    patch = {"arrayPrimaryKeys": KEYS, "patch": list(map(_patch_operation, changed))}
    writer.patch([effect.target], "structuredProperties", patch)


def _define_if_missing(writer: Writer, prop: Property) -> None:
    """DataHub 1.6 drops the value of an undefined property, or hides that of a deleted one, without a word."""
    urn = property_urn(prop.id)
    if stored(writer.catalog, urn, "status").get("removed"):
        raise CatalogError(f"Someone deleted the structured property {prop.id} in DataHub. Restore it, then retry.")
    if writer.read(urn, "propertyDefinition")[1] != ABSENT:
        return
    definition = {
        "qualifiedName": prop.id,
        "displayName": prop.name,
        "description": prop.description,
        "valueType": "urn:li:dataType:datahub.string",
        "cardinality": "MULTIPLE",
        "entityTypes": [f"urn:li:entityType:datahub.{kind}" for kind in TARGETS],
        "created": stamp(),
        "lastModified": stamp(),
    }
    writer.put(urn, "propertyDefinition", definition, ABSENT)


def _patch_operation(prop: Property) -> Json:
    urn = property_urn(prop.id)
    if not prop.values:
        return {"op": "remove", "path": pointer("properties", urn)}
    assignment = {"propertyUrn": urn, "values": [{"string": value} for value in prop.values], "lastModified": stamp()}
    # The last key, an empty source, is in the value: 1.5 cannot follow a path that ends in a slash.
    return {"op": "add", "path": pointer("properties", urn), "value": {"": assignment}}

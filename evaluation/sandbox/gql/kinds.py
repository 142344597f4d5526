"""Which GraphQL type stands for each kind of entity, and which interfaces and unions it belongs to."""

from typing import Any

from evaluation.sandbox.errors import BadArgument
from evaluation.sandbox.gql.fields import Field, computed, get_path
from evaluation.sandbox.model.urns import type_of

# Entity type: (GraphQL type, value of the EntityType enum). There is no type for an mlModelDeployment.
KINDS = {
    "application": ("Application", "APPLICATION"),
    "assertion": ("Assertion", "ASSERTION"),
    "businessAttribute": ("BusinessAttribute", "BUSINESS_ATTRIBUTE"),
    "chart": ("Chart", "CHART"),
    "container": ("Container", "CONTAINER"),
    "corpGroup": ("CorpGroup", "CORP_GROUP"),
    "corpuser": ("CorpUser", "CORP_USER"),
    "dashboard": ("Dashboard", "DASHBOARD"),
    "dataFlow": ("DataFlow", "DATA_FLOW"),
    "dataHubRole": ("DataHubRole", "DATAHUB_ROLE"),
    "dataHubView": ("DataHubView", "DATAHUB_VIEW"),
    "dataJob": ("DataJob", "DATA_JOB"),
    "dataPlatform": ("DataPlatform", "DATA_PLATFORM"),
    "dataPlatformInstance": ("DataPlatformInstance", "DATA_PLATFORM_INSTANCE"),
    "dataProcessInstance": ("DataProcessInstance", "DATA_PROCESS_INSTANCE"),
    "dataProduct": ("DataProduct", "DATA_PRODUCT"),
    "dataType": ("DataTypeEntity", "DATA_TYPE"),
    "dataset": ("Dataset", "DATASET"),
    "document": ("Document", "DOCUMENT"),
    "domain": ("Domain", "DOMAIN"),
    "entityType": ("EntityTypeEntity", "ENTITY_TYPE"),
    "form": ("Form", "FORM"),
    "glossaryNode": ("GlossaryNode", "GLOSSARY_NODE"),
    "glossaryTerm": ("GlossaryTerm", "GLOSSARY_TERM"),
    "incident": ("Incident", "INCIDENT"),
    "mlFeature": ("MLFeature", "MLFEATURE"),
    "mlFeatureTable": ("MLFeatureTable", "MLFEATURE_TABLE"),
    "mlModel": ("MLModel", "MLMODEL"),
    "mlModelGroup": ("MLModelGroup", "MLMODEL_GROUP"),
    "mlPrimaryKey": ("MLPrimaryKey", "MLPRIMARY_KEY"),
    "notebook": ("Notebook", "NOTEBOOK"),
    "ownershipType": ("OwnershipTypeEntity", "CUSTOM_OWNERSHIP_TYPE"),
    "query": ("QueryEntity", "QUERY"),
    "role": ("Role", "ROLE"),
    "schemaField": ("SchemaFieldEntity", "SCHEMA_FIELD"),
    "structuredProperty": ("StructuredPropertyEntity", "STRUCTURED_PROPERTY"),
    "tag": ("Tag", "TAG"),
    "test": ("Test", "TEST"),
}
# `UrnToEntityMapper` forgets these, so they are null wherever the schema says only "an Entity".
UNMAPPED = frozenset(("dataType", "entityType", "incident"))
BY_ENUM = {enum: entity_type for entity_type, (_, enum) in KINDS.items()}

ML = ("MLModel", "MLModelGroup", "MLFeatureTable")
ASSETS = ("Dataset", "Dashboard", "Chart", "DataFlow", "DataJob")
POSSIBLE_TYPES = {
    "Entity": frozenset(name for name, _ in KINDS.values()),
    "EntityWithRelationships": frozenset(
        (*ASSETS, *ML, "MLFeature", "MLPrimaryKey", "SchemaFieldEntity", "DataProcessInstance", "Assertion")
    ),
    "HasExecutionRuns": frozenset(("DataFlow", "DataJob")),
    "OwnerType": frozenset(("CorpUser", "CorpGroup")),
    "PlatformSchema": frozenset(("TableSchema", "KeyValueSchema")),
    "PropertyValue": frozenset(("StringValue", "NumberValue")),
}


def concrete_type(value: Any) -> str:
    """The type of a value in a field whose type is an interface or a union."""
    return KINDS[type_of(value)][0] if isinstance(value, str) else str(value["__typename"])


def as_entity(urn: str | None) -> str | None:
    entity_type = urn and type_of(urn)
    return urn if entity_type in KINDS and entity_type not in UNMAPPED else None


def entity_at(path: str, type: str = "Entity") -> Field:
    return computed(lambda source: as_entity(get_path(source, path)), type)


def entity_type_named(enum: str) -> str:
    if enum not in BY_ENUM:
        raise BadArgument(f"Unknown entity type: {enum}")
    return BY_ENUM[enum]

"""Schemas, their columns, and column lineage."""

from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Types,
    at,
    computed,
    constant,
    fields,
    part,
    with_entity_urn,
)
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.values import Json

SCHEMA_TEXTS = ("tableSchema", "schema", "documentSchema")


class Version(Arguments, frozen=True, kw_only=True):
    # Accepted and ignored: the answer is always the current schema.
    version: int = 0


def schema_metadata(urn: str, _: Version, context: Context) -> Json | None:
    return with_entity_urn(context.aspect(urn, "schemaMetadata"), urn) or None


def column_type(column: Json) -> str:
    name: str = next(iter(column["type"]["type"])).rpartition(".")[2].removesuffix("Type").upper()
    return "STRUCT" if name == "RECORD" else name


def _platform_schema(schema: Json) -> Json | None:
    ((kind, body),) = schema["platformSchema"].items()
    if kind.endswith("KeyValueSchema"):
        return {"__typename": "KeyValueSchema", **body}
    text = next((body[key] for key in (*SCHEMA_TEXTS, "rawSchema") if key in body), None)
    return None if text is None else {"__typename": "TableSchema", "schema": text}


def _columns_only(key: str) -> Field:
    def columns(mapping: Json) -> list[str] | None:
        return [urn for urn in mapping[key] if urns.type_of(urn) == "schemaField"] if key in mapping else None

    return computed(columns, "SchemaFieldRef")


SCHEMA_METADATA = Field(schema_metadata, "SchemaMetadata", Version)
LABELS = fields(
    tags=part("globalTags", "GlobalTags"),
    globalTags=part("globalTags", "GlobalTags"),
    glossaryTerms=part("glossaryTerms", "GlossaryTerms"),
)

TYPES: Types = {
    "SchemaMetadata": fields(
        "version cluster hash primaryKeys",
        aspectVersion=constant(0),
        createdAt=constant(None),
        datasetUrn=at("dataset"),
        name=at("schemaName"),
        platformUrn=at("platform"),
        platformSchema=computed(_platform_schema, "PlatformSchema"),
        fields=part("fields", "SchemaField"),
        foreignKeys="ForeignKeyConstraint",
    ),
    "TableSchema": fields("schema"),
    "KeyValueSchema": fields("keySchema valueSchema"),
    "SchemaField": LABELS
    | fields(
        "fieldPath jsonPath label description nativeDataType isPartitioningKey jsonProps",
        **{flag: at(flag, default=False) for flag in ("nullable", "recursive", "isPartOfKey")},
        type=computed(column_type),
        schemaFieldEntity=computed(
            lambda column: urns.field_urn(column["associatedUrn"], column["fieldPath"]), "SchemaFieldEntity"
        ),
    ),
    "ForeignKeyConstraint": fields(
        "name", foreignFields="SchemaFieldEntity", sourceFields="SchemaFieldEntity", foreignDataset="Dataset"
    ),
    "EditableSchemaMetadata": fields(
        editableSchemaFieldInfo=part("editableSchemaFieldInfo", "EditableSchemaFieldInfo")
    ),
    "EditableSchemaFieldInfo": LABELS | fields("fieldPath description"),
    "InputFields": fields(fields=part("fields", "InputField")),
    "InputField": fields("schemaFieldUrn", schemaField=part("schemaField", "SchemaField")),
    "FineGrainedLineage": fields(
        "query transformOperation", upstreams=_columns_only("upstreams"), downstreams=_columns_only("downstreams")
    ),
    "SchemaFieldRef": fields(
        urn=computed(lambda urn: urn),
        path=computed(lambda urn: urns.parse(urn)[1][1]),
    ),
}

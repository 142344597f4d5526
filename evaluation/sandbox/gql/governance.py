"""The entities around the assets: people, platforms, tags, terms, domains, properties, documents and queries."""

from evaluation.sandbox.gql import aspects as shared
from evaluation.sandbox.gql import search
from evaluation.sandbox.gql.aspects import CUSTOM, ancestors, key_part, name_or_key, own_name, platform, property_value
from evaluation.sandbox.gql.columns import LABELS, column_type
from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Types,
    aspect,
    at,
    computed,
    constant,
    fields,
    get_path,
    in_aspect,
)
from evaluation.sandbox.gql.kinds import KINDS, entity_at
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.values import Json

# A server creates these when it starts.
SYSTEM_OWNER_TYPES = {
    f"urn:li:ownershipType:__system__{name.lower().replace(' ', '_')}": {"name": name}
    for name in ("Technical Owner", "Business Owner", "Data Steward", "None")
}


def _parent_node(context: Context, urn: str) -> str | None:
    info = context.aspect(urn, "glossaryTermInfo") or context.aspect(urn, "glossaryNodeInfo")
    return info.get("parentNode") if info else None


def _document_exists(urn: str, _: Arguments, context: Context) -> bool | None:
    """Unlike that of other entities, this is read from the status aspect alone."""
    status = context.aspect(urn, "status")
    return None if status is None else not status.get("removed")


def _subject(subject: Json) -> Json:
    urn = subject["entity"]
    if urns.type_of(urn) == "schemaField":
        return {"dataset": urns.key_of(urn)["parent"], "schemaField": urn}
    return {"dataset": urn}


def _subjects(urn: str, _: Arguments, context: Context) -> list[Json] | None:
    subjects = get_path(context.aspect(urn, "querySubjects"), "subjects")
    return None if subjects is None else [_subject(subject) for subject in subjects]


def _built_in(urn: str) -> Json:
    qualified = urns.key_of(urn)["id"]
    name = qualified.removeprefix("datahub.")
    enum = name.upper() if urns.type_of(urn) == "dataType" else KINDS.get(name, ("", "OTHER"))[1]
    return {"type": enum, "qualifiedName": qualified}


DOCUMENTED = shared.OWNERSHIP | shared.PROPERTIES | shared.LINKS | fields(relatedDocuments=search.RELATED_DOCUMENTS)
DISPLAY = fields(displayProperties=aspect("displayProperties", "DisplayProperties"))
GLOSSARY = DOCUMENTED | shared.EXISTS | fields(parentNodes=ancestors(_parent_node, "nodes", "ParentNodesResult"))
USER_INFO = CUSTOM | fields(
    "active displayName email title departmentId departmentName firstName lastName fullName countryCode",
    manager=at("managerUrn", "CorpUser"),
)
USER_EDITS = fields(
    "displayName title aboutMe pictureLink", teams=at("teams", default=[]), skills=at("skills", default=[])
)
SETTINGS = ("isHidden", "showInSearchFilters", "showInAssetSummary", "showAsAssetBadge", "showInColumnsTable")

ENTITIES: Types = {
    "CorpUser": shared.EXISTS
    | shared.TAGS
    | shared.PROPERTIES
    | fields(
        username=key_part("username"),
        properties=aspect("corpUserInfo", "CorpUserProperties"),
        info=aspect("corpUserInfo", "CorpUserInfo"),
        editableProperties=aspect("corpUserEditableInfo", "CorpUserEditableProperties"),
        editableInfo=aspect("corpUserEditableInfo", "CorpUserEditableInfo"),
        settings=aspect("corpUserSettings", "CorpUserSettings"),
    ),
    "CorpGroup": shared.EXISTS
    | shared.OWNERSHIP
    | shared.PROPERTIES
    | fields(
        name=key_part("name"),
        properties=aspect("corpGroupInfo", "CorpGroupProperties"),
        info=aspect("corpGroupInfo", "CorpGroupInfo"),
        editableProperties=aspect("corpGroupEditableInfo", "CorpGroupEditableProperties"),
    ),
    "DataHubView": fields(name=in_aspect("dataHubViewInfo", "name")),
    "DataPlatform": fields(
        name=key_part("platformName"), properties=aspect("dataPlatformInfo", "DataPlatformProperties")
    ),
    "DataPlatformInstance": fields(platform=key_part("platform", "DataPlatform"), instanceId=key_part("instance")),
    "Tag": shared.OWNERSHIP
    | fields(
        name=key_part("name"),
        description=in_aspect("tagProperties", "description"),
        properties=aspect("tagProperties", "TagProperties"),
    ),
    "GlossaryTerm": GLOSSARY
    | shared.DOMAIN
    | shared.DEPRECATION
    | fields(
        name=name_or_key("glossaryTermInfo"),
        hierarchicalName=key_part("name"),
        properties=aspect("glossaryTermInfo", "GlossaryTermProperties"),
    ),
    "GlossaryNode": GLOSSARY | DISPLAY | fields(properties=aspect("glossaryNodeInfo", "GlossaryNodeProperties")),
    "Domain": DOCUMENTED
    | DISPLAY
    | fields(
        id=key_part("id"),
        properties=aspect("domainProperties", "DomainProperties"),
        entities=search.members("domains"),
        parentDomains=ancestors(
            lambda context, urn: get_path(context.aspect(urn, "domainProperties"), "parentDomain"),
            "domains",
            "ParentDomainsResult",
        ),
    ),
    "DataProduct": DOCUMENTED
    | shared.TAGS
    | shared.TERMS
    | shared.DOMAIN
    | fields(properties=aspect("dataProductProperties", "DataProductProperties"), entities=search.PRODUCT_ASSETS),
    "Application": DOCUMENTED | shared.TAGS | shared.TERMS | shared.DOMAIN,
    "BusinessAttribute": shared.OWNERSHIP | fields(properties=aspect("businessAttributeInfo", "BusinessAttributeInfo")),
    "OwnershipTypeEntity": shared.STATUS
    | fields(
        info=Field(
            lambda urn, _, context: context.aspect(urn, "ownershipTypeInfo") or SYSTEM_OWNER_TYPES.get(urn),
            "OwnershipTypeInfo",
        )
    ),
    "StructuredPropertyEntity": shared.EXISTS
    | fields(
        definition=aspect("propertyDefinition", "StructuredPropertyDefinition!"),
        settings=aspect("structuredPropertySettings", "StructuredPropertySettings"),
    ),
    "DataTypeEntity": fields(info=computed(_built_in, "DataTypeInfo")),
    "EntityTypeEntity": fields(info=computed(_built_in, "EntityTypeInfo")),
    "Document": {
        **shared.OWNERSHIP,
        **shared.TAGS,
        **shared.TERMS,
        **shared.DOMAIN,
        **shared.PROPERTIES,
        "exists": Field(_document_exists),
        "platform": platform("urn:li:dataPlatform:datahub"),
        "info": aspect("documentInfo", "DocumentInfo"),
        "settings": aspect("documentSettings", "DocumentSettings"),
        "subType": Field(
            lambda urn, _, context: next(iter(get_path(context.aspect(urn, "subTypes"), "typeNames", ())), None)
        ),
    },
    "QueryEntity": fields(
        platform=platform(None),
        properties=aspect("queryProperties", "QueryProperties"),
        subjects=Field(_subjects, "QuerySubject"),
    ),
}

TYPES: Types = {
    "CorpUserProperties": USER_INFO,
    "CorpUserInfo": USER_INFO,
    "CorpUserEditableProperties": USER_EDITS | fields("slack phone email"),
    "CorpUserEditableInfo": USER_EDITS,
    "CorpUserSettings": fields(views="CorpUserViewsSettings"),
    "CorpUserViewsSettings": fields(defaultView=constant(None, "DataHubView")),
    "CorpGroupProperties": fields("displayName description email slack"),
    "CorpGroupInfo": fields("displayName description email groups", admins="CorpUser", members="CorpUser"),
    "CorpGroupEditableProperties": fields("description slack email pictureLink"),
    "DataPlatformProperties": fields("type displayName datasetNameDelimiter logoUrl"),
    "TagProperties": fields("name description colorHex"),
    "GlossaryTermProperties": CUSTOM
    | fields("definition termSource sourceRef sourceUrl rawSchema", name=own_name(), description=at("definition")),
    "GlossaryNodeProperties": CUSTOM | fields(name=own_name(), description=at("definition")),
    "ParentNodesResult": fields("count", nodes="GlossaryNode"),
    "DomainProperties": fields("name description"),
    "ParentDomainsResult": fields("count", domains="Entity"),
    "DataProductProperties": CUSTOM
    | fields(
        "description externalUrl", name=own_name("id"), numAssets=computed(lambda info: len(info.get("assets", ())))
    ),
    "BusinessAttributeInfo": fields(
        "name description",
        type=computed(lambda info: column_type(info) if "type" in info else None),
        created=at("created", "AuditStamp", default=shared.NEVER),
        lastModified=at("lastModified", "AuditStamp", default=shared.NEVER),
        tags=LABELS["tags"],
        glossaryTerms=LABELS["glossaryTerms"],
    ),
    "OwnershipTypeInfo": fields("name description"),
    "StructuredPropertyDefinition": fields(
        "qualifiedName displayName description",
        cardinality=at("cardinality", default="SINGLE"),
        immutable=at("immutable", default=False),
        valueType="DataTypeEntity",
        entityTypes="EntityTypeEntity",
        typeQualifier="TypeQualifier",
        allowedValues="AllowedValue",
        created="ResolvedAuditStamp",
        lastModified="ResolvedAuditStamp",
    ),
    "TypeQualifier": fields(allowedTypes="EntityTypeEntity"),
    "AllowedValue": fields(
        "description", value=computed(lambda allowed: property_value(allowed["value"]), "PropertyValue")
    ),
    "StructuredPropertySettings": {name: at(name, default=False) for name in SETTINGS},
    "DataTypeInfo": fields("type qualifiedName displayName"),
    "EntityTypeInfo": fields("type qualifiedName displayName"),
    "DocumentInfo": CUSTOM
    | fields(
        "title",
        source="DocumentSource",
        status="DocumentStatus",
        contents="DocumentContent",
        created="ResolvedAuditStamp",
        lastModified="ResolvedAuditStamp",
        relatedAssets="DocumentRelatedAsset",
        relatedDocuments="DocumentRelatedDocument",
        parentDocument="DocumentParentDocument",
    ),
    "DocumentSource": fields("sourceType externalUrl externalId"),
    "DocumentStatus": fields("state"),
    "DocumentContent": fields("text"),
    "DocumentRelatedAsset": fields(asset=entity_at("asset", "Entity!")),
    "DocumentRelatedDocument": fields(document="Document"),
    "DocumentParentDocument": fields(document="Document"),
    "DocumentSettings": fields(showInGlobalContext=at("showInGlobalContext", default=True)),
    "QueryProperties": CUSTOM
    | fields(
        "name description source",
        statement="QueryStatement",
        created="AuditStamp",
        lastModified="AuditStamp",
        origin=entity_at("origin"),
    ),
    "QueryStatement": fields("value", language=at("language", default="SQL")),
    "QuerySubject": fields(dataset="Dataset", schemaField="SchemaFieldEntity"),
}

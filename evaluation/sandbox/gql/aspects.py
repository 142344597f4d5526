"""The aspects that many kinds of entity share: owners, tags, terms, domains, properties and the like."""

from collections.abc import Callable

from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Types,
    aspect,
    at,
    computed,
    entries,
    fields,
    get_path,
    in_aspect,
    part,
    with_entity_urn,
)
from evaluation.sandbox.gql.kinds import as_entity, entity_at
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.release import NO_RUN_ID
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.transaction import owner_type

NEVER = {"time": 0, "actor": "urn:li:corpuser:unknown"}
# Of a dataset's aspects, the ones that GraphQL does not fetch with it.
NOT_FETCHED = frozenset(("browsePaths", "documentation", "incidentsSummary", "partitionsSummary", "testResults"))


def key_part(name: str, type: str | None = None) -> Field:
    return computed(lambda urn: urns.key_of(urn)[name], type)


def name_or_key(aspect_name: str) -> Field:
    return Field(lambda urn, _, context: get_path(context.aspect(urn, aspect_name), "name", urns.key_of(urn)["name"]))


def own_name(key: str = "name") -> Field:
    """Inside an aspect: its `name`, or else a part of its entity's key."""
    return computed(lambda value: value.get("name", urns.key_of(value["associatedUrn"])[key]))


def platform(default: str | None) -> Field:
    return in_aspect("dataPlatformInstance", "platform", "DataPlatform", default=default)


def ancestors(parent_of: Callable[[Context, str], str | None], plural: str, type: str) -> Field:
    """Parents, nearest first."""

    def resolve(urn: str, _: Arguments, context: Context) -> Json:
        parents: list[str] = []
        while (parent := parent_of(context, parents[-1] if parents else urn)) is not None and parent not in parents:
            parents.append(parent)
        return {"count": len(parents), plural: parents}

    return Field(resolve, type)


def last_ingested(urn: str, _: Arguments, context: Context) -> int | None:
    """The latest write to an aspect that has a run id, or had one the time before; so an edit can move it."""
    times = []
    for name, row in context.catalog.primary.rows(urn).items():
        has_run_id = row.system["runId"] != NO_RUN_ID or row.system.get("lastRunId", NO_RUN_ID) != NO_RUN_ID
        if has_run_id and name not in NOT_FETCHED:
            times.append(row.system["lastObserved"])
    return max(times, default=None)


def _domain(urn: str, _: Arguments, context: Context) -> Json | None:
    domains = get_path(context.aspect(urn, "domains"), "domains")
    return {"domain": domains[0], "associatedUrn": urn} if domains else None


def _custom_properties(value: Json) -> list[Json]:
    pairs = [{"key": key, "value": text} for key, text in value.get("customProperties", {}).items()]
    return list(with_entity_urn(pairs, value["associatedUrn"]))


def property_value(union: Json) -> Json:
    if "string" in union:
        return {"__typename": "StringValue", "stringValue": union["string"]}
    return {"__typename": "NumberValue", "numberValue": union["double"]}


def _value_entities(assignment: Json) -> list[str]:
    texts = [union["string"] for union in assignment["values"] if "string" in union]
    return [text for text in texts if urns.URN.fullmatch(text) and as_entity(text)]


def _live_properties(value: Json, _: Arguments, context: Context) -> list[Json]:
    live = [
        assignment for assignment in value["properties"] if context.catalog.primary.is_live(assignment["propertyUrn"])
    ]
    return list(with_entity_urn(live, value["associatedUrn"]))


CUSTOM = fields(customProperties=computed(_custom_properties, "CustomPropertiesEntry"))
EXISTS = fields(exists=Field(lambda urn, _, context: context.catalog.primary.exists(urn)))
STATUS = fields(status=aspect("status", "Status"))
OWNERSHIP = fields(ownership=aspect("ownership", "Ownership"))
TAGS = fields(tags=aspect("globalTags", "GlobalTags"))
OLD_TAGS = fields(globalTags=aspect("globalTags", "GlobalTags"))
TERMS = fields(glossaryTerms=aspect("glossaryTerms", "GlossaryTerms"))
DOMAIN = fields(domain=Field(_domain, "DomainAssociation"))
DEPRECATION = fields(deprecation=aspect("deprecation", "Deprecation"))
PROPERTIES = fields(structuredProperties=aspect("structuredProperties", "StructuredProperties"))
LINKS = fields(institutionalMemory=aspect("institutionalMemory", "InstitutionalMemory"))
SUB_TYPES = fields(subTypes=aspect("subTypes", "SubTypes"))
INSTANCE = fields(dataPlatformInstance=in_aspect("dataPlatformInstance", "instance", "DataPlatformInstance"))
BROWSE_PATH = fields(browsePathV2=aspect("browsePathsV2", "BrowsePathV2"))
LAST_INGESTED = fields(lastIngested=Field(last_ingested))
CONTAINED = fields(
    container=in_aspect("container", "container", "Container"),
    parentContainers=ancestors(
        lambda context, urn: get_path(context.aspect(urn, "container"), "container"),
        "containers",
        "ParentContainersResult",
    ),
)
ASSOCIATION = fields("associatedUrn", attribution="MetadataAttribution")

TYPES: Types = {
    "AuditStamp": fields("time actor"),
    "ResolvedAuditStamp": fields("time", actor="CorpUser"),
    "MetadataAttribution": fields(
        "time", actor=entity_at("actor", "Entity!"), source=entity_at("source"), sourceDetail=entries("sourceDetail")
    ),
    "StringMapEntry": fields("key value"),
    "CustomPropertiesEntry": fields("key value associatedUrn"),
    "Status": fields(removed=at("removed", default=False)),
    "SubTypes": fields("typeNames"),
    "Ownership": fields(owners=part("owners", "Owner"), lastModified=at("lastModified", "AuditStamp", default=NEVER)),
    "Owner": ASSOCIATION
    | fields(
        "type",
        owner="OwnerType",
        ownershipType=computed(owner_type, "OwnershipTypeEntity"),
        source="OwnershipSource",
    ),
    "OwnershipSource": fields("type url"),
    "GlobalTags": fields(tags=part("tags", "TagAssociation")),
    "TagAssociation": ASSOCIATION | fields("context", tag="Tag"),
    "GlossaryTerms": fields(terms=part("terms", "GlossaryTermAssociation")),
    "GlossaryTermAssociation": ASSOCIATION | fields("context", term=at("urn", "GlossaryTerm"), actor="CorpUser"),
    "DomainAssociation": fields("associatedUrn", domain="Domain"),
    "Deprecation": fields(
        "deprecated decommissionTime note actor", actorEntity=entity_at("actor"), replacement=entity_at("replacement")
    ),
    "InstitutionalMemory": fields(elements=part("elements", "InstitutionalMemoryMetadata")),
    "InstitutionalMemoryMetadata": fields(
        "url description associatedUrn", label=at("description"), created=at("createStamp", "AuditStamp")
    ),
    "StructuredProperties": fields(properties=Field(_live_properties, "StructuredPropertiesEntry")),
    "StructuredPropertiesEntry": ASSOCIATION
    | fields(
        structuredProperty=at("propertyUrn", "StructuredPropertyEntity"),
        values=computed(lambda assignment: [property_value(union) for union in assignment["values"]], "PropertyValue"),
        valueEntities=computed(_value_entities, "Entity"),
    ),
    "StringValue": fields("stringValue"),
    "NumberValue": fields("numberValue"),
    "Documentation": fields(documentations="DocumentationAssociation"),
    "DocumentationAssociation": fields("documentation", attribution="MetadataAttribution"),
    "BrowsePathV2": fields(path="BrowsePathEntry"),
    "BrowsePathEntry": fields(name=at("id"), entity=entity_at("urn")),
    "ParentContainersResult": fields("count", containers="Container"),
    "DisplayProperties": fields("colorHex", icon="IconProperties"),
    "IconProperties": fields("iconLibrary name style"),
}

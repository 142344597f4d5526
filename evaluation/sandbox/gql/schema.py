"""The root fields, and the table of every type that is served."""

from evaluation.sandbox.errors import BadArgument, Forbidden, Unhandled
from evaluation.sandbox.gql import (
    activity,
    aspects,
    assertions,
    assets,
    columns,
    governance,
    incidents,
    lineage,
    search,
    usage,
)
from evaluation.sandbox.gql.fields import Arguments, Context, Field, Types, computed, constant, fields
from evaluation.sandbox.gql.kinds import KINDS, as_entity, entity_type_named
from evaluation.sandbox.gql.mutations import MUTATION
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.release import VERSION
from evaluation.sandbox.model.values import Json

# The types that have a root field of their own.
ROOTS = (
    "assertion",
    "chart",
    "container",
    "corpGroup",
    "corpuser",
    "dashboard",
    "dataFlow",
    "dataJob",
    "dataPlatform",
    "dataProcessInstance",
    "dataProduct",
    "dataset",
    "document",
    "domain",
    "glossaryNode",
    "glossaryTerm",
    "mlFeature",
    "mlFeatureTable",
    "mlModel",
    "mlModelGroup",
    "mlPrimaryKey",
    "structuredProperty",
    "tag",
)
PLATFORM_PRIVILEGES = (
    "viewAnalytics managePolicies manageIdentities generatePersonalAccessTokens createDomains manageDomains "
    "manageIngestion manageSecrets manageTokens viewTests manageTests manageGlossaries manageDocuments "
    "manageUserCredentials createTags manageTags viewManageTags manageGlobalViews manageGlobalSettings "
    "manageOwnershipTypes manageGlobalAnnouncements createBusinessAttributes manageBusinessAttributes "
    "manageStructuredProperties viewStructuredPropertiesPage manageApplications manageFeatures "
    "manageHomePageTemplates manageServiceAccounts"
)


class ByUrn(Arguments, frozen=True, kw_only=True):
    urn: str


class ByUrns(Arguments, frozen=True, kw_only=True):
    urns: list[str]
    check_for_existence: bool = False


class GrantInput(Arguments, frozen=True, kw_only=True):
    actor_urn: str
    resource_spec: Json | None = None
    include_evaluation_details: bool = False


class GrantArguments(Arguments, frozen=True, kw_only=True):
    input: GrantInput


def _check_loadable(urn: str) -> str:
    """Any well-formed URN loads: what was never written is a stub that has only its key."""
    urns.loadable_entity(urn)
    return urn


def entity(_: None, arguments: ByUrn, context: Context) -> str | None:
    urns.parse(arguments.urn)
    return _check_loadable(arguments.urn) if as_entity(arguments.urn) else None


def entities(_: None, arguments: ByUrns, context: Context) -> list[str]:
    """In the order asked. The check for existence shortens the list, and keeps soft-deleted entities."""
    for urn in arguments.urns:
        urns.parse(urn)
    wanted = [urn for urn in arguments.urns if not arguments.check_for_existence or context.catalog.primary.exists(urn)]
    for urn in wanted:
        if as_entity(urn) is None:
            raise Unhandled(f'Cannot invoke "Entity.getUrn()" because "entity" is null. GraphQL cannot load {urn}')
    return [_check_loadable(urn) for urn in wanted]


def _typed_root(entity_type: str) -> Field:
    def resolve(_: None, arguments: ByUrn, context: Context) -> str:
        if urns.parse(arguments.urn)[0] != entity_type:
            raise BadArgument(f"Failed to batch load: {arguments.urn} is not a {entity_type}")
        return _check_loadable(arguments.urn)

    return Field(resolve, KINDS[entity_type][0], ByUrn)


def entity_exists(_: None, arguments: ByUrn, context: Context) -> bool:
    urns.parse(arguments.urn)
    return context.catalog.primary.exists(arguments.urn)


def me(_: None, arguments: Arguments, context: Context) -> Json:
    privileges = dict.fromkeys(PLATFORM_PRIVILEGES.split(), context.caller.can_write)
    privileges["managePolicies"] = context.caller.is_admin
    return {"corpUser": context.caller.actor, "platformPrivileges": privileges}


def granted_privileges(_: None, arguments: GrantArguments, context: Context) -> Json:
    """Without a resource only platform privileges are listed, which leaves out those over assets."""
    caller = context.caller
    params = arguments.input
    if params.actor_urn != caller.actor and not caller.can_write:
        raise Forbidden("Unauthorized to get privileges for the given author.")
    resource = params.resource_spec or {}
    entity_type = entity_type_named(resource["resourceType"]) if resource else ""
    granted = (
        caller.privileges(entity_type, resource.get("resourceUrn", "")) if params.actor_urn == caller.actor else []
    )
    return {"privileges": [name for name in granted if params.resource_spec or name.startswith("MANAGE_")]}


QUERY = fields(
    **{"corpUser" if name == "corpuser" else name: _typed_root(name) for name in ROOTS},
    entity=Field(entity, "Entity", ByUrn),
    entities=Field(entities, "Entity", ByUrns),
    entityExists=Field(entity_exists, None, ByUrn),
    searchAcrossEntities=search.SEARCH,
    scrollAcrossEntities=search.SCROLL,
    searchAcrossLineage=lineage.SEARCH_ACROSS_LINEAGE,
    listQueries=search.LIST_QUERIES,
    me=Field(me, "AuthenticatedUser"),
    getGrantedPrivileges=Field(granted_privileges, "Privileges", GrantArguments),
    globalViewsSettings=constant({}, "GlobalViewsSettings"),
    appConfig=constant({"appVersion": VERSION}, "AppConfig"),
)
IDENTITY = fields(
    urn=computed(lambda urn: urn),
    type=computed(lambda urn: KINDS[urns.type_of(urn)][1]),
    relationships=lineage.RELATIONSHIPS,
)
ENTITIES = assets.ENTITIES | governance.ENTITIES
PARTS = (activity, aspects, assertions, assets, columns, governance, incidents, lineage, search, usage)

TYPES: Types = {
    "Query": QUERY,
    "Mutation": MUTATION,
    "Entity": IDENTITY,
    "EntityWithRelationships": IDENTITY | fields(lineage=lineage.LINEAGE),
    "HasExecutionRuns": fields(runs=activity.JOB_RUNS),
    "OwnerType": {},
    "PlatformSchema": {},
    "PropertyValue": {},
    "AuthenticatedUser": fields(corpUser="CorpUser", platformPrivileges="PlatformPrivileges"),
    "PlatformPrivileges": fields(PLATFORM_PRIVILEGES),
    "Privileges": fields("privileges"),
    "GlobalViewsSettings": fields("defaultView"),
    "AppConfig": fields("appVersion"),
    **{name: IDENTITY | ENTITIES.get(name, {}) for name, _ in KINDS.values()},
    **{name: declared for part in PARTS for name, declared in part.TYPES.items()},
}

"""The entities that lineage connects: datasets, jobs and runs, charts and dashboards, and ML entities."""

from evaluation.sandbox.gql import activity, assertions, incidents, search, usage
from evaluation.sandbox.gql import aspects as shared
from evaluation.sandbox.gql.aspects import CUSTOM, NEVER, key_part, name_or_key, own_name, platform
from evaluation.sandbox.gql.columns import SCHEMA_METADATA
from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Types,
    aspect,
    at,
    computed,
    fields,
    get_path,
    in_aspect,
)
from evaluation.sandbox.gql.kinds import as_entity
from evaluation.sandbox.gql.lineage import LINEAGE
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.values import Json

UNKNOWN_PLATFORM = "urn:li:dataPlatform:unknown"


def _deprecation(urn: str, _: Arguments, context: Context) -> Json | None:
    return context.aspect(urn, "deprecation") or context.aspect(urn, "datasetDeprecation")


def _column_lineage(urn: str, _: Arguments, context: Context) -> list[Json] | None:
    lineage = context.aspect(urn, "upstreamLineage")
    return None if lineage is None else lineage.get("fineGrainedLineages", [])


def _template(urn: str, _: Arguments, context: Context) -> str | None:
    return as_entity(get_path(context.aspect(urn, "dataProcessInstanceRelationships"), "parentTemplate"))


def _privileges(urn: str, _: Arguments, context: Context) -> Json:
    caller = context.caller
    privileges = {"canEditTags": caller.can_write, "canEditIncidents": caller.can_write}
    if urns.type_of(urn) == "dataset":
        privileges["canViewDatasetProfile"] = caller.can_view("profiles")
        privileges["canViewDatasetOperations"] = caller.can_view("operations")
        privileges["canViewDatasetUsage"] = caller.can_view("usage")
    return privileges


def _editable(name: str, type: str) -> dict[str, Field]:
    return fields(editableProperties=aspect(name, type))


def _described(name: str, type: str) -> dict[str, Field]:
    return fields(name=key_part("name"), description=in_aspect(name, "description"), properties=aspect(name, type))


def _stamp(name: str) -> Field:
    return at(f"lastModified.{name}", "AuditStamp", default=NEVER)


KEY_PLATFORM = fields(platform=computed(urns.platform_of, "DataPlatform"))
GOVERNED = {
    **shared.EXISTS,
    **shared.STATUS,
    **shared.OWNERSHIP,
    **shared.TAGS,
    **shared.TERMS,
    **shared.DOMAIN,
    **shared.DEPRECATION,
    **shared.PROPERTIES,
    **shared.LINKS,
    **shared.INSTANCE,
    **shared.LAST_INGESTED,
    "relatedDocuments": search.RELATED_DOCUMENTS,
    "privileges": Field(_privileges, "EntityPrivileges"),
}
ML_ENTITY = GOVERNED | fields(lineage=LINEAGE)
ASSET = {
    **ML_ENTITY,
    **shared.OLD_TAGS,
    **shared.SUB_TYPES,
    **shared.BROWSE_PATH,
    **shared.CONTAINED,
    **KEY_PLATFORM,
    "incidents": incidents.INCIDENTS,
    "health": incidents.HEALTH,
}
FEATURE = fields("description dataType", version="VersionTag", sources="Dataset") | CUSTOM
JOB_INFO = fields("name description externalUrl") | CUSTOM
REPORT_INFO = CUSTOM | fields(
    "description access lastRefreshed",
    name=at("title"),
    created=_stamp("created"),
    lastModified=_stamp("lastModified"),
)
CHART_INFO = REPORT_INFO | fields(
    "type", externalUrl=computed(lambda info: info.get("externalUrl", info.get("chartUrl")))
)
DASHBOARD_INFO = REPORT_INFO | fields(
    externalUrl=computed(lambda info: info.get("externalUrl", info.get("dashboardUrl")))
)
MODEL_INFO = CUSTOM | fields(
    "description externalUrl",
    name=own_name(),
    created="AuditStamp",
    lastModified="AuditStamp",
    mlModelLineageInfo=computed(lambda info: info, "MLModelLineageInfo"),
)
MEASURES = fields(hyperParams="MLHyperParam", trainingMetrics="MLMetric")
EDITABLE = (
    "Chart",
    "Dashboard",
    "DataFlow",
    "DataJob",
    "Container",
    "MLModel",
    "MLModelGroup",
    "MLFeature",
    "MLFeatureTable",
    "MLPrimaryKey",
)

ENTITIES: Types = {
    "Dataset": ASSET
    | _editable("editableDatasetProperties", "DatasetEditableProperties")
    | fields(
        name=name_or_key("datasetProperties"),
        origin=key_part("origin"),
        description=in_aspect("datasetProperties", "description"),
        uri=in_aspect("datasetProperties", "uri"),
        properties=aspect("datasetProperties", "DatasetProperties"),
        deprecation=Field(_deprecation, "Deprecation"),
        schemaMetadata=SCHEMA_METADATA,
        editableSchemaMetadata=aspect("editableSchemaMetadata", "EditableSchemaMetadata"),
        viewProperties=aspect("viewProperties", "ViewProperties"),
        siblings=aspect("siblings", "SiblingProperties"),
        fineGrainedLineages=Field(_column_lineage, "FineGrainedLineage"),
        operations=activity.OPERATIONS,
        datasetProfiles=activity.PROFILES,
        runs=activity.DATASET_RUNS,
        usageStats=usage.USAGE_STATS,
        statsSummary=usage.STATS_SUMMARY,
        assertions=assertions.ASSERTIONS,
    ),
    "DataFlow": ASSET
    | _editable("editableDataFlowProperties", "DataFlowEditableProperties")
    | fields(
        **{name: key_part(name) for name in ("orchestrator", "flowId", "cluster")},
        properties=aspect("dataFlowInfo", "DataFlowProperties"),
        info=aspect("dataFlowInfo", "DataFlowInfo"),
        runs=activity.JOB_RUNS,
    ),
    "DataJob": ASSET
    | _editable("editableDataJobProperties", "DataJobEditableProperties")
    | fields(
        jobId=key_part("jobId"),
        dataFlow=key_part("flow", "DataFlow"),
        platform=platform(None),
        properties=aspect("dataJobInfo", "DataJobProperties"),
        info=aspect("dataJobInfo", "DataJobInfo"),
        inputOutput=aspect("dataJobInputOutput", "DataJobInputOutput"),
        dataTransformLogic=aspect("dataTransformLogic", "DataTransformLogic"),
        runs=activity.JOB_RUNS,
    ),
    "DataProcessInstance": shared.EXISTS
    | shared.STATUS
    | shared.INSTANCE
    | shared.SUB_TYPES
    | shared.CONTAINED
    | fields(
        lineage=LINEAGE,
        state=activity.RUN_STATE,
        platform=platform(None),
        name=in_aspect("dataProcessInstanceProperties", "name"),
        externalUrl=in_aspect("dataProcessInstanceProperties", "externalUrl"),
        created=in_aspect("dataProcessInstanceProperties", "created", "AuditStamp"),
        properties=aspect("dataProcessInstanceProperties", "DataProcessInstanceProperties"),
        mlTrainingRunProperties=aspect("mlTrainingRunProperties", "MLTrainingRunProperties"),
        parentTemplate=Field(_template, "Entity"),
    ),
    "Chart": ASSET
    | _editable("editableChartProperties", "ChartEditableProperties")
    | fields(
        tool=key_part("dashboardTool"),
        chartId=key_part("chartId"),
        properties=aspect("chartInfo", "ChartProperties"),
        query=aspect("chartQuery", "ChartQuery"),
        inputFields=aspect("inputFields", "InputFields"),
    ),
    "Dashboard": ASSET
    | _editable("editableDashboardProperties", "DashboardEditableProperties")
    | fields(
        tool=key_part("dashboardTool"),
        dashboardId=key_part("dashboardId"),
        properties=aspect("dashboardInfo", "DashboardProperties"),
        inputFields=aspect("inputFields", "InputFields"),
    ),
    "Container": GOVERNED
    | shared.SUB_TYPES
    | shared.BROWSE_PATH
    | shared.CONTAINED
    | _editable("editableContainerProperties", "ContainerEditableProperties")
    | fields(
        platform=platform(UNKNOWN_PLATFORM),
        properties=aspect("containerProperties", "ContainerProperties"),
        entities=search.members("container"),
    ),
    "Assertion": shared.STATUS
    | shared.TAGS
    | shared.INSTANCE
    | fields(
        # In the schema, but with no resolver behind it.
        lineage=Field(lambda *_: None, LINEAGE.type, LINEAGE.arguments),
        platform=platform(UNKNOWN_PLATFORM),
        info=aspect("assertionInfo", "AssertionInfo"),
        runEvents=assertions.RUN_EVENTS,
    ),
    "Incident": incidents.INCIDENT,
    "SchemaFieldEntity": shared.STATUS
    | shared.TAGS
    | shared.TERMS
    | shared.DEPRECATION
    | shared.PROPERTIES
    | fields(
        lineage=LINEAGE,
        fieldPath=key_part("fieldPath"),
        parent=computed(lambda urn: as_entity(urns.key_of(urn)["parent"]), "Entity!"),
        documentation=aspect("documentation", "Documentation"),
        businessAttributes=aspect("businessAttributes", "BusinessAttributes"),
    ),
    "MLModel": ML_ENTITY
    | KEY_PLATFORM
    | shared.OLD_TAGS
    | _described("mlModelProperties", "MLModelProperties")
    | _editable("editableMlModelProperties", "MLModelEditableProperties")
    | fields(origin=key_part("origin")),
    "MLModelGroup": ML_ENTITY
    | KEY_PLATFORM
    | _described("mlModelGroupProperties", "MLModelGroupProperties")
    | _editable("editableMlModelGroupProperties", "MLModelGroupEditableProperties")
    | fields(origin=key_part("origin")),
    "MLFeatureTable": ML_ENTITY
    | KEY_PLATFORM
    | _described("mlFeatureTableProperties", "MLFeatureTableProperties")
    | _editable("editableMlFeatureTableProperties", "MLFeatureTableEditableProperties")
    | fields(featureTableProperties=aspect("mlFeatureTableProperties", "MLFeatureTableProperties")),
    "MLFeature": ML_ENTITY
    | _described("mlFeatureProperties", "MLFeatureProperties")
    | _editable("editableMlFeatureProperties", "MLFeatureEditableProperties")
    | fields(featureNamespace=key_part("featureNamespace"), dataType=in_aspect("mlFeatureProperties", "dataType")),
    "MLPrimaryKey": ML_ENTITY
    | _described("mlPrimaryKeyProperties", "MLPrimaryKeyProperties")
    | _editable("editableMlPrimaryKeyProperties", "MLPrimaryKeyEditableProperties")
    | fields(featureNamespace=key_part("featureNamespace"), dataType=in_aspect("mlPrimaryKeyProperties", "dataType")),
}

TYPES: Types = {
    **{f"{name}EditableProperties": fields("description") for name in EDITABLE},
    "EntityPrivileges": fields(
        "canEditTags canEditIncidents canViewDatasetProfile canViewDatasetOperations canViewDatasetUsage"
    ),
    "DatasetEditableProperties": fields("name description"),
    "DatasetProperties": CUSTOM
    | fields(
        "qualifiedName description externalUrl",
        name=own_name(),
        origin=computed(lambda value: urns.key_of(value["associatedUrn"])["origin"]),
        created=at("created.time"),
        createdActor=at("created.actor"),
        lastModified=at("lastModified", "AuditStamp", default={"time": 0}),
        lastModifiedActor=at("lastModified.actor"),
    ),
    "ViewProperties": fields(
        "materialized", logic=at("viewLogic"), formattedLogic=at("formattedViewLogic"), language=at("viewLanguage")
    ),
    "SiblingProperties": fields(isPrimary=at("primary"), siblings="Entity"),
    "DataFlowProperties": JOB_INFO | fields("project"),
    "DataFlowInfo": JOB_INFO | fields("project"),
    "DataJobProperties": JOB_INFO,
    "DataJobInfo": JOB_INFO,
    # Only the older, plain lists: what a job declares as edges is missing here, though `lineage` has it.
    "DataJobInputOutput": fields(
        inputDatasets="Dataset",
        outputDatasets="Dataset",
        inputDatajobs=at("inputDatajobs", "DataJob", default=[]),
        fineGrainedLineages="FineGrainedLineage",
    ),
    "DataTransformLogic": fields(transforms="DataTransform"),
    "DataTransform": fields(queryStatement="QueryStatement"),
    "DataProcessInstanceProperties": CUSTOM | fields("name externalUrl", created="AuditStamp"),
    "MLTrainingRunProperties": MEASURES | fields("id outputUrls"),
    "ChartProperties": CHART_INFO,
    "ChartQuery": fields("rawQuery type"),
    "DashboardProperties": DASHBOARD_INFO,
    "ContainerProperties": JOB_INFO | fields("qualifiedName"),
    "BusinessAttributes": fields(businessAttribute="BusinessAttributeAssociation"),
    "BusinessAttributeAssociation": fields(businessAttribute=at("businessAttributeUrn", "BusinessAttribute")),
    "MLModelProperties": MODEL_INFO
    | MEASURES
    | fields(
        "type date mlFeatures", version=at("version.versionTag"), tags=at("tags", default=[]), groups="MLModelGroup"
    ),
    "MLModelGroupProperties": MODEL_INFO | fields("createdAt", version="VersionTag"),
    "MLModelLineageInfo": fields("trainingJobs downstreamJobs"),
    "MLHyperParam": fields("name description value createdAt"),
    "MLMetric": fields("name description value createdAt"),
    "VersionTag": fields("versionTag"),
    "MLFeatureTableProperties": CUSTOM | fields("description", mlFeatures="MLFeature", mlPrimaryKeys="MLPrimaryKey"),
    "MLFeatureProperties": FEATURE,
    "MLPrimaryKeyProperties": FEATURE,
}

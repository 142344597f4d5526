"""Where DataHub 1.6 differs from the newer model in the Python SDK, from which everything else is derived."""

VERSION = "v1.6.0"
SYSTEM_ACTOR = "urn:li:corpuser:__datahub_system"
NO_RUN_ID = "no-run-id-provided"

NEWER_ENTITIES = frozenset(
    ("agentSkill", "aiAgent", "api", "metric", "repository", "searchTemplate", "semanticModel", "service")
)

NEWER_EVERYWHERE = frozenset(("dataProducts", "repositoryLineage", "upstreamMetrics"))
NEWER_ASPECTS = {
    "application": {"applicationLineage"},
    "assertion": {"assertionNote", "assertionRunSummary", "ownership"},
    "dashboard": {"access"},
    "dataProduct": {"deprecation"},
    "dataset": {"aliases", "semanticModelProperties", "storageFeatures", "usageFeatures"},
    "document": {"documentUsageStatistics", "semanticText"},
    "domain": {"deprecation"},
    "glossaryNode": {"applications", "domains", "globalTags"},
    "glossaryTerm": {"displayProperties", "globalTags", "versionProperties"},
    "mlFeature": {"incidentsSummary"},
    "mlFeatureTable": {"incidentsSummary"},
    "mlModel": {"incidentsSummary"},
    "schemaField": {"aiContext", "domains", "incidentsSummary", "ownership", "semanticFieldAnnotation"},
}

# By record name. A 1.6 server drops these from a write without a word.
NEWER_FIELDS = {
    "ApplicationProperties": {"parentApplication"},
    "AssertionInfo": {"entityUrn"},
    "CorpUserInfo": {"isSupportUser"},
    "CustomAssertionInfo": {
        "aggregation",
        "fields",
        "nativeParameters",
        "nativeType",
        "operator",
        "parameters",
        "scope",
    },
    "DataHubSearchConfig": {"copyTo", "copyUrnTo", "excludeFromFullTextSearch", "subfieldBoostScores"},
    "DataHubViewDefinition": {"json"},
    "DataPlatformInfo": {"logical"},
    "DataProductProperties": {"parentDataProduct"},
    "Domains": {"domainAssociations"},
    "EmbeddingModelData": {"sourceTextSha256"},
    "ExecutionRequestInput": {"cliVersionAudit"},
    "FieldAssertionInfo": {"fieldPath"},
    "FineGrainedLineage": {"matchType"},
    "FormActorAssignment": {"ownershipTypes"},
    "LifecycleStageSettings": {"userAssignable"},
    "OidcSettings": {"accessDeniedMessage", "accessDeniedRedirectUrl", "requiredGroups"},
    "PolicyMatchCriterion": {"structuredPropertyValues"},
    "SemanticContent": {"skipReason", "skippedAt"},
    "StructuredPropertyDefinition": {"allowedPlatforms", "score"},
    "Upstream": {"matchType"},
}

NEWER_SYMBOLS = {"FabricType": {"CERT"}, "IconLibrary": {"PHOSPHOR"}}

# By relationship name.
NEWER_TARGETS = {"IncidentOn": {"mlFeature", "mlFeatureTable", "mlModel"}}


def page_size(asked: int | None) -> int:
    """The search, graph and timeseries services answer an oversized request with their default, and no warning."""
    return 5000 if asked is None or not 0 <= asked <= 10_000 else asked

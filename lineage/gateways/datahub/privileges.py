"""For `doctor`: whether the tokens may read every signal, and write everything that a plan can hold."""

from collections.abc import Iterator

from lineage.core.checkup import Checkup
from lineage.core.errors import CatalogError
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog

VIEW_PRIVILEGES = ("VIEW_DATASET_PROFILE", "VIEW_DATASET_OPERATIONS", "VIEW_DATASET_USAGE")
# The entity types that plans write to, each as GraphQL and as policies name it.
WRITTEN_TYPES = {
    "DATASET": "dataset",
    "DATA_JOB": "dataJob",
    "CHART": "chart",
    "DASHBOARD": "dashboard",
    "TAG": "tag",
    "INCIDENT": "incident",
    "DOCUMENT": "document",
}
# Written only for a catalog that has ML models: by their recalls, and by the gate.
WRITTEN_TYPES_WITH_MODELS = {
    "ASSERTION": "assertion",
    "MLMODEL": "mlModel",
    "MLMODEL_GROUP": "mlModelGroup",
    "MLFEATURE": "mlFeature",
    "MLFEATURE_TABLE": "mlFeatureTable",
    "MLPRIMARY_KEY": "mlPrimaryKey",
}
# Plans only ever add to these or replace their aspects, which CREATE_ENTITY also allows.
NEVER_PATCHED = ("TAG", "INCIDENT", "DOCUMENT", "ASSERTION")
UNRESTRICTED = "may do everything, whatever DataHub's policies say"
GRANT_EDIT = (
    "Grant it in a metadata policy that is limited by nothing but resource type, or plans that write to those fail. "
    "The Editor role is not enough."
)


class Grants:
    """What DataHub allows the actor behind a token."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        me = catalog.query(queries.ME)["me"]
        self.actor: str = me["corpUser"]["urn"]
        self.manages_properties: bool = me["platformPrivileges"]["manageStructuredProperties"]
        # `me` asks the authorizer, and `getGrantedPrivileges` only the policies. They disagree for the system actor,
        # which is everyone on a quickstart, and on a server whose policies are turned off.
        manages_policies = me["platformPrivileges"]["managePolicies"]
        self.is_unrestricted: bool = manages_policies and "MANAGE_POLICIES" not in self.on("DATASET")

    def on(self, entity_type: str, urn: str = "") -> set[str]:
        """Without a URN, the privileges over the type as a whole."""
        request = {"actorUrn": self.actor, "resourceSpec": {"resourceType": entity_type, "resourceUrn": urn}}
        return set(self._catalog.query(queries.PRIVILEGES, input=request)["getGrantedPrivileges"]["privileges"])

    def may_write(self, entity_type: str) -> bool:
        """The routes that we write through go by type alone: to own an asset, or its domain, does not count."""
        enough = {"EDIT_ENTITY", "CREATE_ENTITY"} if entity_type in NEVER_PATCHED else {"EDIT_ENTITY"}
        return not enough.isdisjoint(self.on(entity_type))


def check_read_token(catalog: Catalog, dataset: str) -> Checkup:
    """DataHub answers a query that lacks a privilege with an empty list, so we have to ask."""
    try:
        grants = Grants(catalog)
        if grants.is_unrestricted:
            return Checkup("read token", "ok", f"{grants.actor} {UNRESTRICTED}")
        granted = grants.on("DATASET", dataset)
    except CatalogError as error:
        return Checkup("read token", "problem", str(error))
    if missing := [privilege for privilege in VIEW_PRIVILEGES if privilege not in granted]:
        fix = "Grant it in a DataHub policy, or signals read as unknown."
        return Checkup("read token", "problem", f"{grants.actor} lacks {', '.join(missing)}", fix)
    return Checkup("read token", "ok", f"{grants.actor} has {', '.join(VIEW_PRIVILEGES)}")


def check_write_token(writer: Catalog, *, has_models: bool) -> Iterator[Checkup]:
    try:
        grants = Grants(writer)
        yield _check_entity_types(grants, has_models)
    except CatalogError as error:
        yield Checkup("write token", "problem", str(error))
        return
    if not grants.manages_properties:
        fix = "Grant it in a platform policy, or plans that publish a gate verdict or a trust grade fail."
        yield Checkup("properties", "note", "the write token lacks MANAGE_STRUCTURED_PROPERTIES", fix)


def _check_entity_types(grants: Grants, has_models: bool) -> Checkup:
    if grants.is_unrestricted:
        return Checkup("write token", "ok", f"{grants.actor} {UNRESTRICTED}")
    types = WRITTEN_TYPES | WRITTEN_TYPES_WITH_MODELS
    missing = [entity_type for entity_type in types if not grants.may_write(entity_type)]
    if not missing:
        return Checkup("write token", "ok", f"{grants.actor} may write every type of entity that plans do")
    breaks_plans = has_models or any(entity_type in WRITTEN_TYPES for entity_type in missing)
    detail = f"{grants.actor} lacks EDIT_ENTITY on {', '.join(types[entity_type] for entity_type in missing)}"
    return Checkup("write token", "problem" if breaks_plans else "note", detail, GRANT_EDIT)

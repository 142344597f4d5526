"""The contaminated versions that a registered model's name stands for. They block a check of that name."""

from incidents.recalls.services.model_names import RegistryUnread, holds_in_use
from lineage.core.urns import name_of
from lineage.gate.result import GateResult
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.model_versions import Version, read_version, versions_of
from lineage.gateways.registry.settings import RegistryError


def held_versions_in_use(catalog: Catalog, version: Version) -> list[Version]:
    """Empty unless a group was named. Raises RegistryError if a version is held and MLflow cannot be read."""
    group = version.asked_group
    if not group:
        return []
    try:
        holds = holds_in_use(group, versions_of(catalog, group))
    except RegistryUnread as error:
        raise RegistryError(f"{error} To gate one version, give that version's name.") from None
    versions = []
    for urn in dict.fromkeys(hold.asset for hold in holds):
        note = (
            f"Resolved {name_of(group)} to {urn}, as a version that is in use was trained on recalled data. "
            f"To gate the newest version by itself, name {name_of(version.urn)}."
        )
        if urn == version.urn:
            note = version.note
        versions.append(read_version(catalog, urn, note, group))
    return versions


def is_blocked_by_hold(result: GateResult) -> bool:
    return any(finding.kind == "hold" and finding.action == "block" for finding in result.findings)

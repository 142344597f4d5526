"""How much it matters that an asset has bad data: from its criticality, its use, and whether it is in production."""

from lineage.core.asset_rules import rule_for
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset
from lineage.core.urns import parse_urn
from lineage.impact.result import Severity
from lineage.signals.policy import DiagnosisPolicy

PRODUCTION = ("PROD", "PRD")
READ_BY_PEOPLE = {
    "dashboard": "People read it.",
    "mlModel": "It is a model.",
    "mlModelDeployment": "It is a deployment.",
}


def severity(graph: Graph, asset: Asset, policy: DiagnosisPolicy) -> tuple[Severity, str]:
    declared = rule_for(policy.assets, asset).critical
    if declared or (asset.critical and declared is None):
        return "critical", "It is marked as critical."
    if not _in_production(asset):
        return "low", "It is not in production."
    deployments = (graph.assets[child] for child in graph.children(asset.urn))
    if _is_serving(asset) or any(map(_is_serving, deployments)):
        return "critical", "It is being served in production."
    if asset.type in READ_BY_PEOPLE:
        return "high", READ_BY_PEOPLE[asset.type]
    queries = max((sum(day.queries for day in history.usage) for history in graph.histories(asset)), default=0)
    if queries >= policy.signals.usage.busy:
        return "high", f"It was queried {queries:,} times in the last month."
    return ("low", "A job holds no data.") if asset.type == "dataJob" else ("medium", "It is in production.")


def _in_production(asset: Asset) -> bool:
    """Only datasets, models and deployments say; the rest are taken to be."""
    urn = parse_urn(asset.urn)
    return urn is None or len(urn.parts) != 3 or urn.parts[2] in PRODUCTION


def _is_serving(asset: Asset) -> bool:
    return asset.type == "mlModelDeployment" and not asset.out_of_service and _in_production(asset)

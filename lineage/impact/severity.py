"""How much it matters that an asset has bad data: from its criticality, its use, and whether it is in production."""

from lineage.core.asset_rules import rule_for
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset
from lineage.core.urns import parse_urn
from lineage.impact.result import Severity
from lineage.signals.policy import DiagnosisPolicy

PRODUCTION = ("PROD", "PRD")
HIGH_SEVERITY_TYPES = {
    "dashboard": "People read it.",
    "mlModel": "It is a model.",
    "mlModelDeployment": "It is a deployment.",
}


def severity(graph: Graph, asset: Asset, policy: DiagnosisPolicy) -> tuple[Severity, str]:
    if _is_marked_critical(asset, policy):
        return "critical", "It is marked as critical."
    if not _in_production(asset):
        return "low", "It is not in production."
    deployments = (graph.assets[child] for child in graph.children(asset.urn))
    if _is_serving(asset) or any(map(_is_serving, deployments)):
        return "critical", "It is being served in production."
    if asset.type in HIGH_SEVERITY_TYPES:
        return "high", HIGH_SEVERITY_TYPES[asset.type]
    queries = _recent_queries(graph, asset)
    if queries >= policy.signals.usage.busy:
        return "high", f"It was queried {queries:,} times in the last month."
    return ("low", "A job holds no data.") if asset.type == "dataJob" else ("medium", "It is in production.")


def _is_marked_critical(asset: Asset, policy: DiagnosisPolicy) -> bool:
    """The policy file overrides DataHub's tags."""
    declared = rule_for(policy.assets, asset).critical
    return asset.critical if declared is None else declared


def _recent_queries(graph: Graph, asset: Asset) -> int:
    """Siblings may each count the same queries, so the largest count is taken."""
    totals = [sum(day.queries for day in history.usage) for history in graph.histories(asset)]
    return max(totals, default=0)


def _in_production(asset: Asset) -> bool:
    """Only the URNs of datasets, models and deployments name an environment. The rest count as production."""
    urn = parse_urn(asset.urn)
    return urn is None or len(urn.parts) != 3 or urn.parts[2] in PRODUCTION


def _is_serving(asset: Asset) -> bool:
    return asset.type == "mlModelDeployment" and not asset.out_of_service and _in_production(asset)

"""The sections of the policy file, and its JSON Schema."""

from typing import Any

import msgspec

from approvals.policy import ApprovalsPolicy
from incidents.policy.assistants import AssistantsPolicy
from incidents.policy.recovery import RecoveryPolicy
from incidents.policy.routing import RoutingPolicy
from incidents.policy.watches import WatchPolicy
from lineage.core.asset_rules import AssetRule
from lineage.core.limits import Limits, Section
from lineage.gate.policy import GatePolicy
from lineage.gateways.repositories import RepositoryPolicy
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy, SignalPolicy
from lineage.trust.policy import TrustPolicy

DURATION = r"^\s*(\d+(\.\d+)?\s*[A-Za-z]+\s*)+$|^P"


class Policy(Section, frozen=True):
    """Headwater's policy file."""

    warehouses: tuple[WarehousePolicy, ...] = ()
    assets: tuple[AssetRule, ...] = ()
    signals: SignalPolicy = SignalPolicy()
    watches: tuple[WatchPolicy, ...] = ()
    repositories: tuple[RepositoryPolicy, ...] = ()
    approvals: ApprovalsPolicy = ApprovalsPolicy()
    recovery: RecoveryPolicy = RecoveryPolicy()
    routing: RoutingPolicy = RoutingPolicy()
    gate: GatePolicy = GatePolicy()
    trust: TrustPolicy = TrustPolicy()
    assistants: AssistantsPolicy = AssistantsPolicy()
    limits: Limits = Limits()

    @property
    def diagnosis(self) -> DiagnosisPolicy:
        return DiagnosisPolicy(signals=self.signals, assets=self.assets)

    @property
    def grading(self) -> TrustPolicy:
        """The `trust` section, with what it inherits."""
        sensitive = self.signals.sensitive if self.trust.sensitive is None else self.trust.sensitive
        return msgspec.structs.replace(self.trust, sensitive=sensitive)


def json_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _with_durations(msgspec.json.schema(Policy))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _with_durations(node: Any) -> Any:
    """We read `24h` as well as ISO 8601's `PT24H`. Defaults of whole sections would only repeat their keys'."""
    if isinstance(node, list):
        return [_with_durations(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: _with_durations(value) for key, value in node.items() if (key, "$ref" in node) != ("default", True)}
    if kept.get("format") == "duration":
        del kept["format"]
        kept["pattern"] = DURATION
    return kept

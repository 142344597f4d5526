"""The `gate` section of the policy file."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lineage.core.asset_rules import AssetRule
from lineage.core.limits import Section
from lineage.core.snapshot import Asset
from lineage.gate.result import FindingKind

Action = Literal["block", "warn", "ignore"]
Share = Annotated[float, Meta(gt=0)]

BLOCKING: tuple[FindingKind, ...] = ("hold", "asset_vanished", "asset_deprecated", "column_dropped", "type_changed")


class Actions(Section, frozen=True):
    """What each kind of finding does. A hold always blocks."""

    asset_vanished: Action | None = None
    asset_deprecated: Action | None = None
    column_dropped: Action | None = None
    type_changed: Action | None = None
    nullability_relaxed: Action | None = None
    owner_lost: Action | None = None
    sensitive_column: Action | None = None
    lineage_changed: Action | None = None
    row_count: Action | None = None
    null_rate: Action | None = None
    mean_shift: Action | None = None
    distinct_count: Action | None = None
    range_broken: Action | None = None
    unprofiled: Action | None = None


class Thresholds(Section, frozen=True):
    null_rate: Annotated[Share | None, Meta(description="A rise in the share of nulls. Default: 0.1.")] = None
    mean_shift: Annotated[Share | None, Meta(description="In the baseline's standard deviations. Default: 3.")] = None
    distinct_count: Annotated[Share | None, Meta(description="A share of the baseline's. Default: 0.5.")] = None
    row_count: Annotated[Share | None, Meta(description="A share of the baseline's. Default: 0.5.")] = None
    range_broken: Annotated[
        Share | None, Meta(description="How far past the baseline's range, as a share of it. Default: 0.1.")
    ] = None


class Strictness(Section, frozen=True):
    drift: Annotated[Action | None, Meta(description="What a `probable` finding does. Default: warn.")] = None
    findings: Actions = Actions()
    thresholds: Thresholds = Thresholds()


class ModelRule(Strictness, frozen=True, kw_only=True):
    """Overrides for some models. Of several that match, the last one wins."""

    match: Annotated[str, Meta(min_length=1, description="A model's or group's URN or name. `*` stands for any text.")]
    reads: Annotated[
        dict[str, tuple[str, ...]],
        Meta(description="By table, the only columns that its features or training take, where lineage does not say."),
    ] = {}


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    """The policy as it applies to one model. It is stored with each check, for replay."""

    actions: dict[str, Action] = {}
    # For `probable` findings whose kind has no action of its own.
    drift: Action = "warn"
    null_rate: float = 0.1
    mean_shift: float = 3.0
    distinct_count: float = 0.5
    row_count: float = 0.5
    range_broken: float = 0.1
    reads: dict[str, tuple[str, ...]] = {}
    ingestion_accounts: tuple[str, ...] = ()

    def action(self, kind: FindingKind, *, certain: bool) -> Action:
        if kind in self.actions:
            return self.actions[kind]
        if not certain:
            return self.drift
        return "block" if kind in BLOCKING else "warn"


class GatePolicy(Strictness, frozen=True):
    """The organisation's defaults, and overrides for some models."""

    models: tuple[ModelRule, ...] = ()
    longest_exemption: Annotated[timedelta, Meta(description="No exemption lasts longer.")] = timedelta(days=30)
    follow_events: Annotated[
        bool, Meta(description="A schema change in DataHub's event stream checks the models below it again.")
    ] = True
    recheck_every: Annotated[
        timedelta, Meta(description="Drift sends no event, so each model is checked this often.")
    ] = timedelta(hours=24)

    def terms(self, model: str, groups: Sequence[str] = (), ingestion_accounts: tuple[str, ...] = ()) -> Terms:
        rules = [rule for rule in self.models if AssetRule(rule.match).matches(Asset(model, tuple(groups)))]
        reads = {table: columns for rule in rules for table, columns in rule.reads.items()}
        terms = Terms(reads=reads, ingestion_accounts=ingestion_accounts)
        for rule in (self, *rules):
            terms = _override(terms, rule)
        return terms


# The kinds of finding that are drift.
DRIFT = Thresholds.__struct_fields__


def _override(terms: Terms, rule: Strictness) -> Terms:
    actions = {kind: action for kind, action in msgspec.structs.asdict(rule.findings).items() if action}
    thresholds = {kind: size for kind, size in msgspec.structs.asdict(rule.thresholds).items() if size}
    inherited = terms.actions
    if rule.drift:
        # A model's action for all drift outranks the organisation's action for one kind of drift.
        inherited = {kind: action for kind, action in inherited.items() if kind not in DRIFT}
    return msgspec.structs.replace(terms, actions=inherited | actions, drift=rule.drift or terms.drift, **thresholds)

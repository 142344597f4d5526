"""What `headwater doctor` says of the policy's rules: one that matches no asset silently does nothing."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from incidents.policy import Policy
from lineage.core.asset_rules import AssetRule
from lineage.core.checkup import Checkup
from lineage.core.errors import AssetAmbiguous, AssetUnknown, InvalidInput
from lineage.core.snapshot import Asset
from lineage.core.urns import TYPES_WITHOUT_LINEAGE, entity_type, is_asset_urn, name_of
from lineage.gateways.datahub.client import Catalog, Rejected
from lineage.gateways.datahub.graph.entities import is_dbt, read_entities
from lineage.gateways.datahub.search.resolve import search
from lineage.gateways.datahub.search.resolve_many import resolve_many
from lineage.gateways.datahub.search.selections import list_assets
from lineage.trust.selection import Selection

NAME = "policy rules"
# Where DataHub's search ends.
MAX_SEARCH_RESULTS = 10_000
UNLISTED_TYPES = ["MLMODEL_GROUP", "MLFEATURE"]
UNSEARCHABLE_PREFIXES = tuple(f"urn:li:{kind}:" for kind in TYPES_WITHOUT_LINEAGE)
MODEL_TYPES = ("mlModel", "mlModelGroup")


class Pattern(NamedTuple):
    key: str
    text: str
    only_models: bool = False


def examine(policy: Policy, catalog: Catalog) -> Iterator[Checkup]:
    """Nothing if the policy names no asset. Raises if the catalog cannot be read."""
    patterns = list(_patterns(policy))
    findings = [*_check_patterns(patterns, catalog), *_check_watches(policy, catalog)]
    yield from findings
    count = len(patterns) + len(policy.watches)
    if count and not findings:
        yield Checkup(NAME, "ok", f"{count} of {count} match an asset")


def _patterns(policy: Policy) -> Iterator[Pattern]:
    for index, rule in enumerate(policy.assets):
        yield Pattern(f"assets[{index}].match", rule.match)
    for index, step in enumerate(policy.recovery.steps):
        yield from (Pattern(f"recovery.steps[{index}].assets", text) for text in step.assets)
    for index, repository in enumerate(policy.repositories):
        yield from (Pattern(f"repositories[{index}].files", table) for table in repository.files)
    for index, model in enumerate(policy.gate.models):
        yield Pattern(f"gate.models[{index}].match", model.match, only_models=True)
        yield from (Pattern(f"gate.models[{index}].reads", table) for table in model.reads)


def _check_patterns(patterns: Sequence[Pattern], catalog: Catalog) -> Iterator[Checkup]:
    if not patterns:
        return
    most = catalog.limits.assets_per_walk
    try:
        urns = list_assets(catalog, Selection(), most)
    except InvalidInput:
        yield Checkup(NAME, "note", f"not checked, as DataHub has more than {most:,} assets (limits.assets_per_walk)")
        return
    urns += search(catalog, "*", types=UNLISTED_TYPES, count=MAX_SEARCH_RESULTS)
    urns += _present_urns(patterns, catalog)
    assets = [Asset(urn) for urn in urns]
    unmatched = _unmatched(patterns, assets)
    if unmatched:
        # A dbt id is no part of the URN, so it costs a reading of every dbt node.
        nodes = read_entities(catalog, filter(is_dbt, urns)).values()
        unmatched = _unmatched(unmatched, [Asset(node.urn, dbt_id=node.dbt_id) for node in nodes])
    for pattern in unmatched:
        what = "ML model" if pattern.only_models else "asset"
        detail = f"{pattern.key}: {pattern.text} matches no {what}, so it has no effect"
        yield Checkup(NAME, "problem", detail, _advice(pattern, urns))


def _present_urns(patterns: Sequence[Pattern], catalog: Catalog) -> list[str]:
    """The patterns that are the URN of an asset. Search does not cover every type, such as deployments."""
    texts = [pattern.text for pattern in patterns if "*" not in pattern.text]
    urns = [text for text in texts if is_asset_urn(text) or text.startswith(UNSEARCHABLE_PREFIXES)]
    try:
        return [entity.urn for entity in read_entities(catalog, urns).values() if entity.presence == "present"]
    except Rejected as error:
        # A typo in a URN can make DataHub refuse it. That rule is then reported as matching nothing.
        if error.status not in (400, 422):
            raise
        return []


def _unmatched(patterns: Sequence[Pattern], assets: Sequence[Asset]) -> list[Pattern]:
    named = [(f"{asset.urn} .{name_of(asset.urn)} {asset.dbt_id}".casefold(), asset) for asset in assets]
    unmatched = []
    for pattern in patterns:
        # Looking for its longest plain part first is far quicker than matching every asset.
        plain_part = max(pattern.text.casefold().replace("?", "*").split("*"), key=len)
        candidates = (asset for names, asset in named if plain_part in names and _is_in_scope(pattern, asset.urn))
        if not any(map(AssetRule(pattern.text).matches, candidates)):
            unmatched.append(pattern)
    return unmatched


def _is_in_scope(pattern: Pattern, urn: str) -> bool:
    return not pattern.only_models or entity_type(urn) in MODEL_TYPES


def _advice(pattern: Pattern, urns: Sequence[str]) -> str:
    parts = pattern.text.count(".") + 1
    names = {".".join(name_of(urn).casefold().split(".")[-parts:]) for urn in urns if _is_in_scope(pattern, urn)}
    close = get_close_matches(pattern.text.casefold(), sorted(names), n=1, cutoff=0.8)
    return f"Did you mean {close[0]}?" if close else "Correct it, or ingest the asset."


def _check_watches(policy: Policy, catalog: Catalog) -> Iterator[Checkup]:
    names = [watch.asset or watch.upstream_of for watch in policy.watches]
    resolved = resolve_many(catalog, names) if names else {}
    for index, name in enumerate(names):
        outcome = resolved[name]
        if isinstance(outcome, AssetUnknown | AssetAmbiguous | InvalidInput):
            detail = f"watches[{index}]: {name} names no single asset, so it is not watched"
            yield Checkup(NAME, "problem", detail, " ".join(str(outcome).split()))
        elif not isinstance(outcome, str):
            raise outcome

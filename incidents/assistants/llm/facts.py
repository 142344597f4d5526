"""What a model is told of a diagnosis. It is built from names, kinds and times.

Evidence's sentences stay out, since a run's error, an alert's title or an extreme can be some row's value.
So do a finding's sentences and segment, which name category values, and an effect's totals.
"""

import re
from collections.abc import Sequence

from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.urns import column_name, name_of
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.impact.result import Consumer, Impact
from lineage.reports.phrases import day_ranges, share

MOST_CAUSES = 5
MOST_NAMES = 8
COUNTED = {Kind.NULL_RATE: "share of nulls", Kind.VOLUME: "rows"}
FIGURE = re.compile(r"(at (most|least) |[\d.]+ to )?[\d.]+")
OUTCOMES = {"cause_found": "a cause was found", "healthy": "nothing is wrong", "inconclusive": "no cause was found"}


def is_sensitive(asset: Asset, column: str | None) -> bool:
    marked = {column_name(one.name) for one in asset.columns if one.sensitive}
    return asset.sensitive or (column is not None and column_name(column) in marked)


def diagnosis_facts(snapshot: Snapshot, diagnosis: Diagnosis, impact: Impact | None) -> dict[str, object]:
    assets = {asset.urn: asset for asset in snapshot.assets}
    return {
        "asset": name_of(diagnosis.asset),
        "column": diagnosis.column,
        "outcome": OUTCOMES[diagnosis.verdict],
        "causes": [cause_facts(assets[one.asset], one) for one in diagnosis.causes[:MOST_CAUSES]],
        "unrelated": _names([one.asset for one in diagnosis.rejected if not one.on_path]),
        "inspected": f"{diagnosis.coverage.inspected} of {diagnosis.coverage.assets} assets",
        "reached": _names([one.asset for one in impact.assets]) if impact else None,
    }


def cause_facts(asset: Asset, cause: Cause) -> dict[str, object]:
    counted = None if is_sensitive(asset, cause.column) else COUNTED.get(cause.kind)
    figures = [
        {"of": counted, "observed": item.observed, "expected": item.expected}
        for item in (cause.evidence if counted else ())
        if item.asset in asset.urns and FIGURE.fullmatch(item.observed) and FIGURE.fullmatch(item.expected)
    ]
    return {
        "asset": name_of(cause.asset),
        "column": cause.column,
        "problem": cause.kind.label,
        "since": cause.onset,
        "confidence": cause.confidence,
        "owners": _names(cause.owners),
        "path": _names(cause.path),
        "figures": figures[:1],
        "coinciding_change": cause.change and f"{cause.change.type} at {cause.change.at}",
        **_investigated(cause),
    }


def _investigated(cause: Cause) -> dict[str, str]:
    facts = {}
    if cause.finding and cause.finding.days:
        facts["days"] = day_ranges(cause.finding.days)
    if cause.effect and cause.effect.explains is not None:
        facts["share_of_symptom_explained"] = share(cause.effect.explains)
    return facts


def owner_facts(owner: str, consumers: Sequence[Consumer]) -> dict[str, object]:
    assets = [
        {"name": name_of(one.asset), "type": one.type, "columns": one.columns[:MOST_NAMES], "is": one.standing}
        for one in consumers[:MOST_NAMES]
    ]
    return {"owner": name_of(owner) or "nobody", "assets": assets}


def _names(urns: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(map(name_of, urns)))
    return names if len(names) <= MOST_NAMES else [*names[:MOST_NAMES], f"and {len(names) - MOST_NAMES} more"]

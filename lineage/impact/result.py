"""A blast radius, in the shape of the public JSON. These are stored: add fields only with a default."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec

from lineage.core.snapshot import Gap

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Consumer(msgspec.Struct, frozen=True, kw_only=True):
    asset: str
    aliases: tuple[str, ...]
    type: str
    certainty: Literal["affected", "possible"]
    severity: Severity
    owners: tuple[str, ...]
    domains: tuple[str, ...]
    path: tuple[str, ...]
    # The columns that carry the bad data; empty when any may.
    columns: tuple[str, ...]
    # Why it has that severity; and why it is only `possible`, if it is.
    reason: str
    doubt: str = ""
    # Why it only lacks recent data and holds none of the bad rows, if that is so.
    stale: str = ""

    @property
    def standing(self) -> str:
        return "stale" if self.stale else self.certainty

    @property
    def rank(self) -> tuple[object, ...]:
        return SEVERITIES.index(self.severity), self.certainty, len(self.path), self.asset


class Impact(msgspec.Struct, frozen=True, kw_only=True):
    asset: str
    column: str | None
    complete: bool
    # The most severe first.
    assets: tuple[Consumer, ...]
    # Readers of affected assets that were shown not to read the bad columns.
    spared: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # Of its BI assets by URN, if it has any.
    titles: dict[str, str] | None = None

    def by_owner(self) -> dict[str, list[Consumer]]:
        """Those with the most severe assets first. The unowned are under ""."""
        groups = defaultdict(list)
        for consumer in self.assets:
            for owner in consumer.owners or ("",):
                groups[owner].append(consumer)
        return dict(groups)

    @property
    def models(self) -> list[Consumer]:
        return [consumer for consumer in self.assets if consumer.type == "mlModel"]


def combine(impacts: Sequence[Impact]) -> Impact:
    """Of several causes, under the first one's name."""
    consumers = _most_severe_by_asset([consumer for impact in impacts for consumer in impact.assets])
    titles: dict[str, str] = {}
    for impact in impacts:
        titles |= impact.titles or {}
    return msgspec.structs.replace(
        impacts[0],
        titles=titles or None,
        complete=all(impact.complete for impact in impacts),
        assets=tuple(consumers.values()),
        spared=tuple(sorted({urn for impact in impacts for urn in impact.spared} - consumers.keys())),
        gaps=tuple(sorted({gap for impact in impacts for gap in impact.gaps})),
    )


def _most_severe_by_asset(consumers: Sequence[Consumer]) -> dict[str, Consumer]:
    by_asset: dict[str, Consumer] = {}
    for consumer in sorted(consumers, key=lambda consumer: consumer.rank):
        kept = by_asset.setdefault(consumer.asset, consumer)
        # It is merely stale only if no cause brought it bad rows.
        if kept.stale and not consumer.stale:
            by_asset[consumer.asset] = msgspec.structs.replace(kept, stale="")
    return by_asset

"""Changes to whole assets, and holds."""

from evaluation.gate.drawing import join
from evaluation.gate.planting import Expected, Planting
from lineage.core.observations import Held

INCIDENT = 7
SINCE = 1


def table_soft_deleted(it: Planting) -> None:
    table = it.pick(it.upstream)
    it.after.fates[table.urn] = "soft_deleted"
    it.on_table("block", "asset_vanished", table)


def table_hard_deleted(it: Planting) -> None:
    table = it.pick(it.upstream)
    it.after.fates[table.urn] = "hard_deleted"
    it.on_table("block", "asset_vanished", table)


def feature_deleted(it: Planting) -> None:
    model = it.pick(one for one in it.after.models[:1] if one.intake == "features")
    urn = f"urn:li:mlFeature:({model.name},{it.pick(model.columns)})"
    it.after.fates[urn] = "soft_deleted"
    it.on_first(Expected("block", "asset_vanished", urn))


def table_deprecated(it: Planting) -> None:
    table = it.pick(it.upstream)
    it.after.fates[it.pick((table.urn, table.twin or table.urn))] = "deprecated"
    it.on_table("block", "asset_deprecated", table)


def owner_lost(it: Planting) -> None:
    table = it.pick(it.upstream)
    table.owned = False
    it.on_table("warn", "owner_lost", table)


def table_joined_in(it: Planting) -> None:
    table = it.pick(one for one in it.upstream if one.step in ("view", "dbt"))
    join(it.rng, it.after, table)
    it.expect(Expected("warn", "lineage_changed"), lambda model: it.is_above(table.name, model))


def unrelated_table_deleted(it: Planting) -> None:
    table = it.pick(one for one in it.after.tables.values() if one not in it.upstream)
    it.after.fates[table.urn] = "soft_deleted"
    it.on_table("block", "asset_vanished", table)


def hold_on_model(it: Planting) -> None:
    urn = it.after.models[0].urn
    it.holds.append(Held(urn, INCIDENT, SINCE))
    it.on_first(Expected("block", "hold", urn))


def hold_on_table(it: Planting) -> None:
    _hold_table(it, upstream=True)


def hold_on_unrelated_table(it: Planting) -> None:
    _hold_table(it, upstream=False)


def hold_on_column(it: Planting) -> None:
    _hold_column(it, read=True)


def hold_on_unread_column(it: Planting) -> None:
    _hold_column(it, read=False)


def _hold_table(it: Planting, *, upstream: bool) -> None:
    table = it.pick(one for one in it.after.tables.values() if (one in it.upstream) == upstream)
    it.holds.append(Held(table.urn, INCIDENT, SINCE))
    it.on_table("block", "hold", table)


def _hold_column(it: Planting, *, read: bool) -> None:
    place = it.place(read=read)
    it.holds.append(Held(it.after.tables[place[0]].urn, INCIDENT, SINCE, (place[1],)))
    it.on_column("block", "hold", place)

"""Changes to whole assets, and holds."""

from evaluation.gate.drawing import join
from evaluation.gate.planting import Expected, Planting
from lineage.core.observations import Held

HOLD_INCIDENT_ID = 7
HELD_SINCE = 1


def table_soft_deleted(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    planting.after.statuses[table.urn] = "soft_deleted"
    planting.expect_on_table("block", "asset_vanished", table)


def table_hard_deleted(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    planting.after.statuses[table.urn] = "hard_deleted"
    planting.expect_on_table("block", "asset_vanished", table)


def feature_deleted(planting: Planting) -> None:
    model = planting.pick(model for model in planting.after.models[:1] if model.intake == "features")
    urn = f"urn:li:mlFeature:({model.name},{planting.pick(model.columns)})"
    planting.after.statuses[urn] = "soft_deleted"
    planting.expect_for_first_model(Expected("block", "asset_vanished", urn))


def table_deprecated(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    planting.after.statuses[planting.pick((table.urn, table.twin or table.urn))] = "deprecated"
    planting.expect_on_table("block", "asset_deprecated", table)


def owner_lost(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    table.owned = False
    planting.expect_on_table("warn", "owner_lost", table)


def table_joined_in(planting: Planting) -> None:
    table = planting.pick(table for table in planting.upstream if table.step in ("view", "dbt"))
    join(planting.rng, planting.after, table)
    planting.expect(Expected("warn", "lineage_changed"), lambda model: planting.is_upstream(table.name, model))


def unrelated_table_deleted(planting: Planting) -> None:
    table = planting.pick(table for table in planting.after.tables.values() if table not in planting.upstream)
    planting.after.statuses[table.urn] = "soft_deleted"
    planting.expect_on_table("block", "asset_vanished", table)


def hold_on_model(planting: Planting) -> None:
    urn = planting.after.models[0].urn
    planting.holds.append(Held(urn, HOLD_INCIDENT_ID, HELD_SINCE))
    planting.expect_for_first_model(Expected("block", "hold", urn))


def hold_on_table(planting: Planting) -> None:
    _hold_table(planting, upstream=True)


def hold_on_unrelated_table(planting: Planting) -> None:
    _hold_table(planting, upstream=False)


def hold_on_column(planting: Planting) -> None:
    _hold_column(planting, read=True)


def hold_on_unread_column(planting: Planting) -> None:
    _hold_column(planting, read=False)


def _hold_table(planting: Planting, *, upstream: bool) -> None:
    table = planting.pick(table for table in planting.after.tables.values() if (table in planting.upstream) == upstream)
    planting.holds.append(Held(table.urn, HOLD_INCIDENT_ID, HELD_SINCE))
    planting.expect_on_table("block", "hold", table)


def _hold_column(planting: Planting, *, read: bool) -> None:
    place = planting.place(read=read)
    planting.holds.append(Held(planting.after.tables[place.table].urn, HOLD_INCIDENT_ID, HELD_SINCE, (place.column,)))
    planting.expect_on_column("block", "hold", place)

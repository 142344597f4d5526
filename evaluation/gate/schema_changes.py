"""Changes to columns: those that break a model, and those that only look as if they might."""

import copy

from evaluation.gate.drawing import PERSONAL, fresh_name, new_column
from evaluation.gate.pipeline import Column, Place, Table
from evaluation.gate.planting import Expected, Planting, Unfit
from evaluation.gate.platforms import PLATFORMS


def column_dropped(it: Planting) -> None:
    _drop(it, it.place())


def dropped_all_the_way_down(it: Planting) -> None:
    _drop_below(it, it.place(_is_value))


def dropped_and_edge_lost(it: Planting) -> None:
    place = it.place(lambda table, column: table is not it.upstream[0])
    _drop(it, place)
    for table in it.after.tables.values():
        table.untraced.append(place)


def dropped_but_in_dbt_yml(it: Planting) -> None:
    place = it.place(lambda table, column: table.twin)
    _keep_yml(it, place)
    _drop(it, place)


def dropped_as_only_dbt_has_seen(it: Planting) -> None:
    place = it.place(lambda table, column: table.step == "dbt")
    it.after.tables[place[0]].unseen = True
    _drop(it, place)


def dropped_above_missing_lineage(it: Planting) -> None:
    hidden = {parent for table in it.upstream if table.step == "opaque" for parent in table.parents}
    _drop(it, it.place(lambda table, column: table.name in hidden))


def feature_join_key_dropped(it: Planting) -> None:
    model = it.before.models[0]
    if model.intake != "features":
        raise Unfit
    model.join_key = it.before.tables[model.table].columns[0].name
    it.after.models[0].join_key = model.join_key
    only_for_the_key = it.before.reads(model) - it.read
    _drop(it, it.pick(sorted(only_for_the_key)))


def filter_or_join_column_dropped(it: Planting) -> None:
    carried = {place for table in it.upstream for column in table.columns for place in column.sources}
    _drop(it, it.pick(place for table in it.upstream for place in table.selecting if place not in carried))


def column_renamed(it: Planting) -> None:
    place = it.place()
    it.after.column(place).name += "_v2"
    it.on_column("block", "column_dropped", place)


def type_changed(it: Planting) -> None:
    place = it.place(_is_value)
    column = it.after.column(place)
    platform = PLATFORMS[it.after.tables[place[0]].platform]
    if it.rng.random() < 0.5:
        _keep_yml(it, place)
    column.type = it.pick(platform.types(column.role).incompatible)
    it.on_column("block", "type_changed", place)


def nullability_relaxed(it: Planting) -> None:
    place = it.place(lambda table, column: not column.nullable)
    it.after.column(place).nullable = True
    it.on_column("warn", "nullability_relaxed", place)


def column_tagged_sensitive(it: Planting) -> None:
    place = it.place(lambda table, column: not column.sensitive)
    it.after.column(place).sensitive = True
    it.on_column("warn", "sensitive_column", place)


def sensitive_column_wired_in(it: Planting) -> None:
    personal = it.place(lambda table, column: column.name == PERSONAL, read=False)
    if any(personal in it.before.reads(model) for model in it.before.models):
        raise Unfit
    place = it.place(lambda table, column: personal[0] in table.parents and column.role == "category")
    it.after.column(place).sources.append(personal)
    expected = Expected("warn", "sensitive_column", it.after.tables[personal[0]].urn, PERSONAL)
    it.expect(expected, lambda model: place in it.before.reads(model))


def renamed_and_readers_migrated(it: Planting) -> None:
    """Nothing breaks, but the model's lineage is no longer the approved one."""
    unproven = {parent for table in it.after.tables.values() if table.step == "opaque" for parent in table.parents}
    unproven |= {model.table for model in it.after.models}
    old = it.place(lambda table, column: table.name not in unproven and _is_value(table, column))
    new = (old[0], f"{old[1]}_v2")
    it.after.column(old).name = new[1]
    for table in it.after.tables.values():
        for places in (table.filters, *(column.sources for column in table.columns)):
            places[:] = [new if place == old else place for place in places]
    it.expect(Expected("warn", "lineage_changed"), lambda model: old in it.before.reads(model))


def dropped_after_feature_retired(it: Planting) -> None:
    """The new version has stopped reading the column."""
    model = it.pick(one for one in it.after.models[:1] if one.intake == "features")
    model.version = 2
    model.columns.pop()
    still = it.after.reads(model)
    _drop_below(it, it.place(lambda table, column: (table.name, column.name) not in still and _is_value(table, column)))
    it.on_first(Expected("warn", "lineage_changed"))


def unread_column_dropped(it: Planting) -> None:
    it.pick((_drop, _drop_below))(it, it.place(_is_value, read=False))


def unread_type_changed(it: Planting) -> None:
    place = it.place(_is_value, read=False)
    column = it.after.column(place)
    column.type = it.pick(PLATFORMS[it.after.tables[place[0]].platform].types(column.role).incompatible)
    it.on_column("block", "type_changed", place)


def column_added(it: Planting) -> None:
    table = it.pick(it.upstream)
    column = new_column(it.rng, table.platform, "measure", fresh_name(it.rng, it.after, "measure"))
    column.sources = [it.after.tables[parent].places()[1] for parent in table.parents[:1]]
    table.columns.append(column)
    # A model that takes a whole table now takes this column too, and with it whatever it is made from.
    if any(it.after.reads(one) - it.before.reads(one) - {(table.name, column.name)} for one in it.before.models):
        raise Unfit


def type_widened(it: Planting) -> None:
    for place in it.after.made_from(it.place(_is_value)):
        column = it.after.column(place)
        column.type = PLATFORMS[it.after.tables[place[0]].platform].types(column.role).wider


def removed_from_dbt_yml_only(it: Planting) -> None:
    name, column = it.place(lambda table, column: table.twin)
    table = it.after.tables[name]
    table.documented = [one for one in table.columns if one.name != column]


def field_paths_respelled(it: Planting) -> None:
    table = it.pick(it.upstream)
    table.v2_paths = not table.v2_paths


def _is_value(table: Table, column: Column) -> bool:
    return column.role != "id"


def _keep_yml(it: Planting, place: Place) -> None:
    table = it.after.tables[place[0]]
    table.documented = copy.deepcopy(table.columns)


def _drop(it: Planting, place: Place) -> None:
    it.after.tables[place[0]].columns.remove(it.after.column(place))
    it.on_column("block", "column_dropped", place)


def _drop_below(it: Planting, origin: Place) -> None:
    """With every column that was made from it, and every filter on those."""
    gone = set(it.after.made_from(origin))
    for table in it.after.tables.values():
        table.columns = [column for column in table.columns if (table.name, column.name) not in gone]
        table.filters = [place for place in table.filters if place not in gone]
    it.on_column("block", "column_dropped", origin)

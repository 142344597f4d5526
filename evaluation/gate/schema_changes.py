"""Changes to columns: those that break a model, and those that only look as if they might."""

import copy

from evaluation.gate.drawing import PERSONAL, fresh_name, new_column
from evaluation.gate.pipeline import Column, Pipeline, Place, Table
from evaluation.gate.planting import Expected, Planting, UnsuitablePipeline
from evaluation.gate.platforms import PLATFORMS


def column_dropped(planting: Planting) -> None:
    _drop(planting, planting.place())


def dropped_all_the_way_down(planting: Planting) -> None:
    _drop_downstream(planting, planting.place(_is_value))


def dropped_and_edge_lost(planting: Planting) -> None:
    place = planting.place(lambda table, column: table is not planting.upstream[0])
    _drop(planting, place)
    for table in planting.after.tables.values():
        table.untraced.append(place)


def dropped_but_in_dbt_yml(planting: Planting) -> None:
    place = planting.place(lambda table, column: table.twin)
    _keep_yml(planting, place)
    _drop(planting, place)


def dropped_as_only_dbt_has_seen(planting: Planting) -> None:
    place = planting.place(lambda table, column: table.step == "dbt")
    planting.after.tables[place.table].unseen = True
    _drop(planting, place)


def dropped_above_missing_lineage(planting: Planting) -> None:
    hidden = {parent for table in planting.upstream if table.step == "opaque" for parent in table.parents}
    _drop(planting, planting.place(lambda table, column: table.name in hidden))


def feature_join_key_dropped(planting: Planting) -> None:
    model = planting.before.models[0]
    if model.intake != "features":
        raise UnsuitablePipeline
    model.join_key = planting.before.tables[model.table].columns[0].name
    planting.after.models[0].join_key = model.join_key
    only_for_the_key = planting.before.reads(model) - planting.read
    _drop(planting, planting.pick(sorted(only_for_the_key)))


def filter_or_join_column_dropped(planting: Planting) -> None:
    selected: set[Place] = set()
    used: list[Place] = []
    for table in planting.upstream:
        used += table.filter_and_join_columns
        for column in table.columns:
            selected.update(column.sources)
    _drop(planting, planting.pick(place for place in used if place not in selected))


def column_renamed(planting: Planting) -> None:
    place = planting.place()
    planting.after.column(place).name += "_v2"
    planting.expect_on_column("block", "column_dropped", place)


def type_changed(planting: Planting) -> None:
    place = planting.place(_is_value)
    column = planting.after.column(place)
    platform = PLATFORMS[planting.after.tables[place.table].platform]
    if planting.rng.random() < 0.5:
        _keep_yml(planting, place)
    column.type = planting.pick(platform.types(column.role).incompatible)
    planting.expect_on_column("block", "type_changed", place)


def nullability_relaxed(planting: Planting) -> None:
    place = planting.place(lambda table, column: not column.nullable)
    planting.after.column(place).nullable = True
    planting.expect_on_column("warn", "nullability_relaxed", place)


def column_tagged_sensitive(planting: Planting) -> None:
    place = planting.place(lambda table, column: not column.sensitive)
    planting.after.column(place).sensitive = True
    planting.expect_on_column("warn", "sensitive_column", place)


def sensitive_column_wired_in(planting: Planting) -> None:
    personal = planting.place(lambda table, column: column.name == PERSONAL, read=False)
    if any(personal in planting.before.reads(model) for model in planting.before.models):
        raise UnsuitablePipeline
    place = planting.place(lambda table, column: personal.table in table.parents and column.role == "category")
    planting.after.column(place).sources.append(personal)
    expected = Expected("warn", "sensitive_column", planting.after.tables[personal.table].urn, PERSONAL)
    planting.expect(expected, lambda model: place in planting.before.reads(model))


def renamed_and_readers_migrated(planting: Planting) -> None:
    """Nothing breaks, but the model's lineage is no longer the approved one."""
    unproven = {
        parent for table in planting.after.tables.values() if table.step == "opaque" for parent in table.parents
    }
    unproven |= {model.table for model in planting.after.models}
    old = planting.place(lambda table, column: table.name not in unproven and _is_value(table, column))
    _rename_everywhere(planting.after, old, Place(old.table, f"{old.column}_v2"))
    planting.expect(Expected("warn", "lineage_changed"), lambda model: old in planting.before.reads(model))


def dropped_after_feature_retired(planting: Planting) -> None:
    """The new version has stopped reading the column."""
    model = planting.pick(model for model in planting.after.models[:1] if model.intake == "features")
    model.version = 2
    model.columns.pop()
    still_read = planting.after.reads(model)
    _drop_downstream(
        planting,
        planting.place(lambda table, column: (table.name, column.name) not in still_read and _is_value(table, column)),
    )
    planting.expect_for_first_model(Expected("warn", "lineage_changed"))


def unread_column_dropped(planting: Planting) -> None:
    drop = planting.pick((_drop, _drop_downstream))
    drop(planting, planting.place(_is_value, read=False))


def unread_type_changed(planting: Planting) -> None:
    place = planting.place(_is_value, read=False)
    column = planting.after.column(place)
    column.type = planting.pick(PLATFORMS[planting.after.tables[place.table].platform].types(column.role).incompatible)
    planting.expect_on_column("block", "type_changed", place)


def column_added(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    column = new_column(planting.rng, table.platform, "measure", fresh_name(planting.rng, planting.after, "measure"))
    column.sources = [planting.after.tables[parent].places()[1] for parent in table.parents[:1]]
    table.columns.append(column)
    # A model that takes a whole table now takes this column too, and with it whatever it is made from.
    for model in planting.before.models:
        newly_read = planting.after.reads(model) - planting.before.reads(model)
        if newly_read - {Place(table.name, column.name)}:
            raise UnsuitablePipeline


def type_widened(planting: Planting) -> None:
    for place in planting.after.derived_columns(planting.place(_is_value)):
        column = planting.after.column(place)
        column.type = PLATFORMS[planting.after.tables[place.table].platform].types(column.role).wider


def removed_from_dbt_yml_only(planting: Planting) -> None:
    name, column = planting.place(lambda table, column: table.twin)
    table = planting.after.tables[name]
    table.documented = [other for other in table.columns if other.name != column]


def field_paths_respelled(planting: Planting) -> None:
    table = planting.pick(planting.upstream)
    table.v2_paths = not table.v2_paths


def _is_value(table: Table, column: Column) -> bool:
    return column.role != "id"


def _rename_everywhere(pipeline: Pipeline, old: Place, new: Place) -> None:
    pipeline.column(old).name = new.column
    for table in pipeline.tables.values():
        for places in (table.filters, *(column.sources for column in table.columns)):
            places[:] = [new if place == old else place for place in places]


def _keep_yml(planting: Planting, place: Place) -> None:
    table = planting.after.tables[place.table]
    table.documented = copy.deepcopy(table.columns)


def _drop(planting: Planting, place: Place) -> None:
    planting.after.tables[place.table].columns.remove(planting.after.column(place))
    planting.expect_on_column("block", "column_dropped", place)


def _drop_downstream(planting: Planting, origin: Place) -> None:
    """Drops the column, every column that is made from it, and every filter on those."""
    gone = set(planting.after.derived_columns(origin))
    for table in planting.after.tables.values():
        table.columns = [column for column in table.columns if (table.name, column.name) not in gone]
        table.filters = [place for place in table.filters if place not in gone]
    planting.expect_on_column("block", "column_dropped", origin)

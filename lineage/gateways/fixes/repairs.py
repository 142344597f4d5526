"""The changes of code that follow from a finding: undoing the edit that mattered, or handling a new value."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import msgspec

from lineage.core.definitions import Definition, Edit
from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset
from lineage.core.times import format_time, iso
from lineage.core.urns import name_of
from lineage.diagnosis.result import Cause
from lineage.fixes import properties, values
from lineage.fixes.compiled import apply_template_change
from lineage.fixes.diffs import File
from lineage.fixes.faults import unlisted
from lineage.fixes.merging import AlreadyUndone, undo, words
from lineage.fixes.result import NoDraft, Remark
from lineage.fixes.reverts import steps_after_refusal, undo_recorded
from lineage.fixes.templates import Unrenderable
from lineage.gateways.definitions.compiler import dialect_for
from lineage.gateways.definitions.reading import read_change
from lineage.gateways.fixes.workspace import Changes, SqlFile, Workspace
from lineage.gateways.repositories.commits import PROJECT_FILE, State
from lineage.investigation.result import Finding
from lineage.investigation.wording import format_list, short_name


class Repair(msgspec.Struct, frozen=True, kw_only=True):
    method: Literal["revert", "extend_values"]
    title: str
    summary: str
    evidence: tuple[Evidence, ...]
    changes: Changes
    # The models to rebuild, and by URN the compiled SQL to try. Without that, `problem` completes "because".
    built: tuple[Asset, ...]
    sql: Mapping[str, str]
    problem: str = ""
    left_out: tuple[Remark, ...] = ()


def find_repairs(workspace: Workspace, cause: Cause) -> list[Repair]:
    """The likeliest first. Empty unless the cause's finding is an edit or a new value. Raises NoDraft."""
    finding = cause.finding
    if finding and finding.edit is not None:
        return [_revert(workspace, cause, finding.edit)]
    if finding and cause.kind == Kind.NEW_VALUE:
        return _extensions(workspace, cause, finding)
    return []


def _revert(workspace: Workspace, cause: Cause, place: int) -> Repair:
    """`place` is the edit's position in the asset's definition."""
    asset = workspace.graph.assets[cause.asset]
    definition = workspace.definitions[cause.asset]
    edit = definition.edits[place]
    label = (
        f"commit {edit.commit[:7]} ({edit.subject[:100]})"
        if edit.commit
        else f"the change seen at {format_time(edit.at)}"
    )
    sql_file = workspace.sql_file(asset)
    if sql_file is None:
        raise unlisted(f"the SQL of {name_of(asset.urn)}", f"Undo {label}, and rebuild {short_name(asset.urn)}.")
    try:
        changes = _undo_edit(workspace, asset, sql_file, edit)
    except NoDraft as why:
        steps = steps_after_refusal(why, name_of(asset.urn))
        raise NoDraft(f"The cause is {label}, but there is no diff: {why}.", *steps) from None
    sql, problem = compiled_or_why(workspace, changes)
    if not sql and (earlier := _without_edit(asset, definition, place)):
        sql = {asset.urn: earlier}
    summary = f"{label[0].upper()}{label[1:]} changed the SQL of {name_of(asset.urn)}"
    return Repair(
        method="revert",
        title=f"Revert the change that broke {short_name(asset.urn)}{f'.{cause.column}' if cause.column else ''}",
        summary=f"The draft reverts {label} in {format_list(list(changes.texts))}. Other edits are kept."
        + _warning_of_shared_code(workspace, changes),
        evidence=(_cite(asset, edit, summary),),
        changes=changes,
        built=tuple(workspace.graph.assets[urn] for urn in sql) or (asset,),
        sql=sql,
        problem=problem,
    )


def _undo_edit(workspace: Workspace, asset: Asset, sql_file: SqlFile, edit: Edit) -> Changes:
    changes = Changes(sql_file.clone)
    file = sql_file.read()
    if edit.commit:
        _undo_commit(workspace, changes, asset, file, edit.commit)
    else:
        old, new = read_change(workspace.investigator.catalog, asset, edit, workspace.investigator.memory)
        changes.write(file.path, undo_recorded(file.text, old, new))
    if not changes.texts:
        raise AlreadyUndone("the file does not have that change any more")
    return changes


def _extensions(workspace: Workspace, cause: Cause, finding: Finding) -> list[Repair]:
    """The likelier first: for comparisons of this column, and then for those of any."""
    replaces = {new: old for new, old in finding.replaces.items() if old}
    models = [workspace.graph.assets[urn] for urn in finding.defeats if urn in workspace.graph.assets]
    if not replaces or not models:
        reason = "There is no diff, because nothing shows which old value the new one should count as."
        raise NoDraft(reason, _step_by_hand(models))
    if not any(map(workspace.sql_file, models)):
        raise unlisted(f"the SQL of {_list_models(models)}", finding.advice or _step_by_hand(models))
    return _distinct_extensions(workspace, cause, models, replaces)


def _distinct_extensions(
    workspace: Workspace, cause: Cause, models: list[Asset], replaces: Mapping[str, str]
) -> list[Repair]:
    repairs: dict[tuple[str, ...], Repair] = {}
    left_out: list[Remark] = []
    for columns in (_names_downstream(workspace, cause), None):
        changes, left_out = _extend_models(workspace, models, replaces, columns)
        if changes is None or not changes.texts or tuple(changes.texts.values()) in repairs:
            continue
        sql, problem = compiled_or_why(workspace, changes)
        counted = format_list([f"{new} as {old}" for new, old in replaces.items()])
        repairs[tuple(changes.texts.values())] = Repair(
            method="extend_values",
            title=f"Handle the new {cause.column} {format_list(list(replaces))} in {_list_models(models)}",
            summary=f"The draft treats {counted}, whose place it took, in {format_list(list(changes.texts))}. "
            "Check with the source's owner that it means the same." + _warning_of_shared_code(workspace, changes),
            evidence=cause.evidence[:1],
            changes=changes,
            built=tuple(models),
            sql=sql,
            problem=problem,
            left_out=tuple(left_out),
        )
    if not repairs:
        why = " ".join(f"{name_of(remark.asset)}: {remark.reason}" for remark in left_out[:5])
        raise NoDraft(f"There is no diff for the new {cause.column}. {why}", _step_by_hand(models))
    return list(repairs.values())


def _list_models(models: list[Asset]) -> str:
    return format_list([short_name(model.urn) for model in models])


def _step_by_hand(models: list[Asset]) -> str:
    readers = _list_models(models) or "its readers"
    return f"Decide how {readers} should treat the new value, and make that change by hand."


def compiled_or_why(workspace: Workspace, changes: Changes) -> tuple[dict[str, str], str]:
    """The compiled SQL to try, and the reason to give if there is none."""
    try:
        return workspace.compiled(changes), "the compiled SQL of what it changes is not on record"
    except Unrenderable as why:
        return {}, str(why)


def _warning_of_shared_code(workspace: Workspace, changes: Changes) -> str:
    history = workspace.history(changes.clone)
    if history.project_with(changes.texts) == history.project:
        return ""
    return " It changes a macro or a variable, and so every model that uses it. Only those above the symptom are tried."


def _cite(asset: Asset, edit: Edit, summary: str) -> Evidence:
    source = "git" if edit.commit else edit.origin
    return Evidence(
        asset.urn, source, "SQL", edit.commit[:12] or "changed", "as before", edit.reproduce, summary, iso(edit.at)
    )


def _without_edit(asset: Asset, definition: Definition, place: int) -> str | None:
    """Today's compiled SQL without that edit, for a template that cannot be compiled here."""
    earlier = definition.edits[place].earlier_sql
    if place == 0 or not earlier:
        return earlier
    later = definition.edits[place - 1].earlier_sql
    return apply_template_change(definition.sql, later, earlier, dialect_for(asset)) if later else None


def _undo_commit(workspace: Workspace, changes: Changes, asset: Asset, file: File, commit: str) -> None:
    """Only as far as it bears on this model: its file, and the macros and variables that it uses."""
    history = workspace.history(changes.clone)
    states, _ = history.states(asset, file.path.removeprefix(changes.clone.prefix))
    place = next((place for place, state in enumerate(states) if state.commit and state.commit.id == commit), None)
    if place is None:
        raise NoDraft(f"the branch {changes.clone.branch} does not have that commit any more")
    older = states[place - 1]
    newer = states[place]
    if words(older.template) != words(newer.template):
        changes.write(file.path, undo(file.text, older.template, newer.template))
    _undo_macros(workspace, changes, older, newer)
    _, old_variables = older.project.used_by(older.template)
    _, new_variables = newer.project.used_by(older.template)
    if old_variables != new_variables:
        _undo_settings(changes, newer)


def _undo_macros(workspace: Workspace, changes: Changes, older: State, newer: State) -> None:
    for name, old in older.project.macros_behind(older.template).items():
        current = workspace.history(changes.clone).project.macros.get(name)
        if current is None:
            raise NoDraft(f"the earlier SQL needs the macro {name}, which the project no longer has")
        new = newer.project.macros.get(name, old)
        if words(old) != words(new):
            _replace_macro(workspace, changes, current, undo(current, old, new))


def _undo_settings(changes: Changes, state: State) -> None:
    path = changes.clone.prefix + PROJECT_FILE
    commit = state.commit.id if state.commit else ""
    old, new = (changes.clone.text_at(revision, path) for revision in (f"{commit}^", commit))
    changes.write(path, undo(changes.text(path), old, new))


def _replace_macro(workspace: Workspace, changes: Changes, current: str, wanted: str) -> None:
    if current == wanted:
        return
    for path in workspace.history(changes.clone).macro_files:
        if current in changes.text(path):
            changes.write(path, changes.text(path).replace(current, wanted))
            return
    raise NoDraft("it is in a macro whose file cannot be edited")


def _names_downstream(workspace: Workspace, cause: Cause) -> set[str]:
    """The column's own name, and those that the column lineage gives it on its way."""
    reached = {(cause.asset, cause.column or "")}
    links = {
        ((edge.upstream, source), (edge.downstream, target))
        for edge in workspace.graph.snapshot.column_edges
        for source, target in edge.columns
    }
    while more := {target for source, target in links if source in reached} - reached:
        reached |= more
    return {column for _, column in reached}


def _extend_models(
    workspace: Workspace, models: list[Asset], replaces: Mapping[str, str], columns: set[str] | None
) -> tuple[Changes | None, list[Remark]]:
    changes: Changes | None = None
    left_out = []
    for model in models:
        try:
            sql_file = workspace.sql_file(model)
            if sql_file is None:
                raise NoDraft("no repository in the policy file holds its SQL")
            changes = changes or Changes(sql_file.clone)
            if changes.clone is not sql_file.clone:
                raise NoDraft("one draft covers one project")
            if not _extend_model(workspace, changes, sql_file.read(), replaces, columns):
                raise NoDraft("no list, comparison or CASE in it has the old value and lacks the new one")
        except NoDraft as why:
            left_out.append(Remark(model.urn, f"It was not edited, because {why}."))
    return changes, left_out


def _extend_model(
    workspace: Workspace, changes: Changes, file: File, replaces: Mapping[str, str], columns: set[str] | None
) -> bool:
    """Extends the model's file, its macros, and the variables that it reads. False if none of them changes."""
    text = values.extend_values(file.text, replaces, columns)
    changes.write(file.path, text)
    is_changed = text != file.text
    project = workspace.history(changes.clone).project
    for source in project.macros_behind(file.text).values():
        extended = values.extend_values(source, replaces, columns)
        # Another model may have had this macro extended already.
        if not any(extended in text for text in changes.texts.values()):
            _replace_macro(workspace, changes, source, extended)
        is_changed |= extended != source
    _, variables = project.used_by(file.text)
    path = changes.clone.prefix + PROJECT_FILE
    if variables:
        with suppress(NoDraft):
            settings = properties.extend_lists(
                changes.text(path), ("vars",), replaces, lambda route: route[-1] in variables
            )
            changes.write(path, settings)
            is_changed |= path in changes.texts
    return is_changed

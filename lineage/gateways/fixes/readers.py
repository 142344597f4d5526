"""Edits the models that read a table, so that they follow its renamed columns."""

from collections.abc import Mapping
from typing import NamedTuple

from lineage.core.graph import Graph
from lineage.core.snapshot import Asset
from lineage.fixes.diffs import Edit
from lineage.fixes.renames import follow_renames, restore_names
from lineage.fixes.result import NoDraft, Remark
from lineage.gateways.datahub.snapshots.downstream import read_downstream
from lineage.gateways.definitions.compiler import dialect_for
from lineage.gateways.fixes.workspace import Workspace
from lineage.gateways.repositories.clones import Clone

MAX_READERS = 20


class EditedReaders(NamedTuple):
    # None if no reader was edited.
    clone: Clone | None
    edits: dict[Asset, Edit]
    left_out: list[Remark]


def edit_readers(workspace: Workspace, table: Asset, renames: Mapping[str, str]) -> EditedReaders:
    downstream = _read_downstream(workspace, table)
    left_out = [] if downstream.snapshot.complete else [Remark(table.urn, "Not all of its readers could be listed.")]
    edits: dict[Asset, Edit] = {}
    clone: Clone | None = None
    for reader in _direct_readers(downstream):
        try:
            sql_file = workspace.sql_file(reader)
            if sql_file is None:
                raise NoDraft("no repository in the policy file holds its SQL")
            file = sql_file.read()
            text = _follow_or_restore(file.text, table, renames, dialect_for(reader))
            if text == file.text:
                continue
            if clone not in (None, sql_file.clone) or len(edits) == MAX_READERS:
                raise NoDraft(f"one draft covers one project, and at most {MAX_READERS} files")
            clone = sql_file.clone
            edits[reader] = Edit(file, text)
        except NoDraft as refusal:
            left_out.append(Remark(reader.urn, f"It was not edited, because {refusal}."))
    return EditedReaders(clone, edits, left_out)


def _read_downstream(workspace: Workspace, table: Asset) -> Graph:
    investigator = workspace.investigator
    at = workspace.graph.snapshot.at
    policy = investigator.policy.signals
    return Graph(read_downstream(investigator.catalog, table.urn, at=at, policy=policy, progress=lambda _: None))


def _direct_readers(graph: Graph) -> list[Asset]:
    tables = [asset for asset in graph.assets.values() if asset.type == "dataset" and asset.presence == "present"]
    return [table for table in tables if graph.snapshot.root in graph.inputs(table.urn)]


def _follow_or_restore(template: str, table: Asset, renames: Mapping[str, str], dialect: str | None) -> str:
    """Where the uses of the columns cannot be edited, the table is given its old columns back where it is read."""
    try:
        return follow_renames(template, table, renames, dialect)
    except NoDraft:
        restored = restore_names(template, table, renames, dialect)
        if restored == template:
            raise
    return restored

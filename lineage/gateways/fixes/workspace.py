"""What drafting works on: the clones, the files that a draft changes in one, and their compiled SQL."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset
from lineage.core.times import millis
from lineage.core.walk import Walk
from lineage.fixes.diffs import Edit, File
from lineage.fixes.goals import Goal
from lineage.fixes.result import NoDraft, Trial
from lineage.fixes.templates import Masked, Unrenderable
from lineage.gateways.definitions.compiler import Compiler
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.commits import ProjectHistory
from lineage.gateways.repositories.policy import RepositoryPolicy, file_of

if TYPE_CHECKING:
    from lineage.gateways.fixes.trials import Bench


class Changes:
    """The new text of some files of one clone."""

    def __init__(self, clone: Clone) -> None:
        self.clone = clone
        self.texts: dict[str, str] = {}

    def text(self, path: str) -> str:
        """With the changes so far. Raises NoDraft."""
        return self.texts[path] if path in self.texts else self.clone.text(self.clone.blobs[path], path)

    def write(self, path: str, text: str) -> None:
        if path not in self.clone.blobs or text != self.text(path):
            self.texts[path] = text

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(Edit(self.clone.file(path), text) for path, text in self.texts.items())


class SqlFile(NamedTuple):
    """Where an asset's SQL should be."""

    clone: Clone
    # Raises NoDraft if the file is not there, or cannot be read.
    read: Callable[[], File]


class Workspace:
    """For one diagnosis. Its methods raise GitFailure if a repository cannot be read."""

    def __init__(self, investigator: Investigator, graph: Graph) -> None:
        self.investigator = investigator
        self.graph = graph
        self.since = graph.snapshot.at - millis(investigator.policy.signals.history)
        inquiry = graph.snapshot.inquiry
        self.definitions = {definition.asset: definition for definition in inquiry.definitions} if inquiry else {}
        self._clones: dict[tuple[str, str], Clone] = {}
        self._histories: dict[Clone, ProjectHistory] = {}

    def clone(self, repository: RepositoryPolicy) -> Clone:
        key = (repository.project, repository.path)
        if key not in self._clones:
            self._clones[key] = Clone(repository, self.investigator.base)
        return self._clones[key]

    def clone_of_project(self, asset: Asset) -> Clone | None:
        """The clone of the dbt project that declares the asset, be it a model or a source."""
        project = asset.dbt_id.partition(".")[2].partition(".")[0]
        listed = [repository for repository in self.investigator.repositories if repository.project == project]
        return self.clone(listed[0]) if listed else None

    def sql_file(self, asset: Asset) -> SqlFile | None:
        """None if no repository in the policy file holds the asset's SQL."""
        listed = file_of(self.investigator.repositories, asset, by_name=True)
        if listed is None:
            return None
        repository, path = listed
        clone = self.clone(repository)
        return SqlFile(clone, partial(clone.read, path, anywhere=asset.dbt_id.startswith("model.")))

    def history(self, clone: Clone) -> ProjectHistory:
        if clone not in self._histories:
            self._histories[clone] = ProjectHistory(clone, since=self.since - DEPLOYED_WITHIN)
        return self._histories[clone]

    def inputs(self, asset: Asset) -> list[Asset]:
        return [self.graph.assets[urn] for urn in self.graph.inputs(asset.urn)]

    @cached_property
    def compiler(self) -> Compiler:
        datasets = [asset for asset in self.graph.assets.values() if asset.type == "dataset"]
        compiler = Compiler(self.investigator.catalog, datasets, since=self.since)
        for urn, definition in self.definitions.items():
            if definition.sql and urn in self.graph.assets and self.graph.assets[urn].materialization == "ephemeral":
                compiler.ephemeral[urn] = definition.sql
        return compiler

    def compiler_for(self, reader: Asset) -> Compiler:
        """For a model downstream, which the diagnosis did not reach."""
        return Compiler(self.investigator.catalog, [reader], since=self.since)

    def compiled(self, changes: Changes) -> dict[str, str]:
        """By URN, the new SQL of each investigated model that the changes reach. Raises Unrenderable."""
        clone = changes.clone
        history = self.history(clone)
        new_project = history.project_with(changes.texts)
        compiled = {}
        for urn, definition in self.definitions.items():
            asset = self.graph.assets.get(urn)
            path = self._path(asset, clone) if asset and definition.sql else None
            if asset is None or path is None or (path not in changes.texts and new_project == history.project):
                continue
            old_text = clone.text(clone.blobs[path], path)
            new_text = changes.text(path)
            if old_text != new_text or history.project.used_by(old_text) != new_project.used_by(old_text):
                old = (old_text, history.project)
                compiled[urn] = self.compiler.compile_like(asset, definition.sql, old, (new_text, new_project))
        return compiled

    def bench(self, asset: Asset, inputs: Sequence[Asset]) -> "Bench":
        # SQLAlchemy and the drivers are heavy, and most causes get no draft to try.
        from lineage.gateways.fixes.trials import Bench

        return Bench(self.investigator, asset, inputs)

    def _path(self, asset: Asset, clone: Clone) -> str | None:
        listed = file_of(self.investigator.repositories, asset, by_name=True)
        if listed is None:
            return None
        repository, path = listed
        if repository != clone.policy:
            return None
        try:
            return clone.locate(path, anywhere=asset.dbt_id.startswith("model."))
        except NoDraft:
            return None


class FileTrials:
    """Trials of a check on one model's own rows, with other texts in the place of its file's."""

    def __init__(self, workspace: Workspace, asset: Asset, clone: Clone, current: str) -> None:
        self.workspace = workspace
        self.asset = asset
        self.current = (current, workspace.history(clone).project)
        self.compiler = workspace.compiler if asset.urn in workspace.graph.assets else workspace.compiler_for(asset)
        # It grows by the tables that each text refers to.
        self._readable = [*self.compiler.past_inputs(asset), *self._inputs_through_ephemerals()]
        self._bench = workspace.bench(asset, self._readable)

    def trial(self, goal: Goal | None, text: str) -> Trial:
        return self._bench.trial(goal, partial(self._compiled, text))

    def _inputs_through_ephemerals(self) -> list[Asset]:
        """Its inputs, and those of the ephemeral models among them, whose SQL becomes part of its own."""
        graph = self.workspace.graph

        def inputs(urn: str) -> list[str]:
            is_included = urn == self.asset.urn or graph.assets[urn].materialization == "ephemeral"
            return list(graph.inputs(urn)) if is_included else []

        reached = Walk([self.asset.urn], inputs).visited[1:] if self.asset.urn in graph.assets else []
        return [graph.assets[urn] for urn in reached]

    def _compiled(self, text: str) -> tuple[str, str]:
        wanted = (text, self.current[1])
        for template in (self.current[0], text):
            for relation in Masked(template).relations.values():
                self._readable.append(self.compiler.find(self.asset, relation))
        try:
            return self.compiler.compile(self.asset, *self.current), self.compiler.compile(self.asset, *wanted)
        except Unrenderable:
            # It calls a macro of a package, so dbt's own compiled SQL is needed.
            definition = self.workspace.definitions.get(self.asset.urn)
            if definition is None or not definition.sql:
                raise
        return definition.sql, self.compiler.compile_like(self.asset, definition.sql, self.current, wanted)

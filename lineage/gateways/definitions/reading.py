"""The SQL that builds tables, and its recent edits: from DataHub, from what the server has kept, and from git."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.definitions import Definition, Edit
from lineage.core.snapshot import Asset
from lineage.fixes.merging import words
from lineage.fixes.rendering import Project
from lineage.fixes.result import NoDraft
from lineage.fixes.templates import Unrenderable
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.sql.history import read_query_sql, read_view_sql
from lineage.gateways.definitions.compiler import Compiler
from lineage.gateways.definitions.edits import GitSteps, Step, find_deployed_state, merge_steps, recorded_steps
from lineage.gateways.definitions.periods import Period, periods_of
from lineage.gateways.definitions.versions import SOURCES, SqlVersion
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.commits import ProjectHistory, State
from lineage.gateways.repositories.git import GitFailure
from lineage.gateways.repositories.policy import RepositoryPolicy, file_of

NO_SQL = "neither DataHub nor an uploaded manifest has its SQL"


class _FileHistory(NamedTuple):
    history: ProjectHistory | None
    states: Sequence[State]
    complete_since: int


NO_FILE_HISTORY = _FileHistory(None, (), 0)


def read_definitions(
    catalog: Catalog,
    assets: Sequence[Asset],
    *,
    since: int,
    at: int,
    memory: Memory,
    repositories: Sequence[RepositoryPolicy],
    base: Path,
    ingestion_accounts: Sequence[str],
) -> list[Definition]:
    """One for each asset, in their order, as things stood at `at`. Each `problem` is a clause to follow "because".

    Raises only the catalog's errors. A repository that cannot be read adds no edits, and nothing to `known_since`.
    """
    versions = _read_versions(catalog, assets, memory, since)
    reader = _DefinitionReader(
        Compiler(catalog, assets, since=since), repositories, base, ingestion_accounts, since, at
    )
    definitions = {}
    # A template that reads an ephemeral model needs that model's SQL.
    for asset in sorted(assets, key=lambda asset: (asset.materialization != "ephemeral", asset.urn)):
        definition = reader.define(asset, versions[asset.urn])
        if asset.materialization == "ephemeral" and definition.sql:
            reader.compiler.ephemeral[asset.urn] = definition.sql
        definitions[asset.urn] = definition
    return [definitions[asset.urn] for asset in assets]


def read_change(catalog: Catalog, asset: Asset, edit: Edit, memory: Memory) -> tuple[str, str]:
    """The text before and after an edit that has no commit: the template, where there is one. Raises NoDraft."""
    versions = _read_versions(catalog, [asset], memory, edit.after)[asset.urn]
    for source in SOURCES:
        periods = periods_of(asset, (version for version in versions if version.source == source))
        for older, newer in pairwise(periods):
            if newer.first_seen != edit.at:
                continue
            if not (older.template and newer.template):
                return older.sql, newer.sql
            if words(older.template) == words(newer.template):
                raise NoDraft("it was made in a macro or a variable, and the clone has no commit that explains it")
            return older.template, newer.template
    raise NoDraft("the SQL from before it is no longer on record")


def _read_versions(
    catalog: Catalog, assets: Sequence[Asset], memory: Memory, since: int
) -> dict[str, list[SqlVersion]]:
    versions = defaultdict(list, read_view_sql(catalog, assets, since=since))
    without_sql = [asset for asset in assets if not any(version.sql for version in versions[asset.urn])]
    for urn, queries in read_query_sql(catalog, without_sql, since=since).items():
        versions[urn] += queries
    remembered = list(memory.earlier_sql(assets))
    # DataHub keeps only 20 versions, and dbt's ingestion can use those up in a day.
    memory.keep_sql([version for of_asset in versions.values() for version in of_asset if not version.problem])
    for version in remembered:
        versions[version.asset].append(version)
    return versions


class _DefinitionReader:
    def __init__(
        self,
        compiler: Compiler,
        repositories: Sequence[RepositoryPolicy],
        base: Path,
        ingestion_accounts: Sequence[str],
        since: int,
        at: int,
    ) -> None:
        self.compiler = compiler
        self.repositories = repositories
        self.base = base
        self.ingestion_accounts = ingestion_accounts
        self.since = since
        self.at = at
        self._histories: dict[tuple[str, str], ProjectHistory | None] = {}

    def define(self, asset: Asset, versions: Sequence[SqlVersion]) -> Definition:
        if asset.dbt_file.endswith(".py"):
            return Definition(asset=asset.urn, problem="it is a Python model")
        git = self._read_git(asset)
        periods = self._choose_periods(asset, versions, git.states)
        if not periods and git.states:
            periods = [self._period_from_git(asset, git.states[-1])]
        if not periods:
            return Definition(asset=asset.urn, problem=NO_SQL)
        current = periods[-1]
        steps = recorded_steps(asset, periods, self.ingestion_accounts)
        if git.history and current.sql:
            steps = self._with_commits(asset, steps, git.history, git.states, current)
        recent_steps = [step for step in reversed(steps) if step.edit.at >= self.since]
        return Definition(
            asset=asset.urn,
            sql=current.sql,
            origin=current.newest.origin,
            problem=current.problem,
            edits=tuple(self._with_former_inputs(asset, step, current.sql) for step in recent_steps),
            known_since=self._known_since(periods, git),
        )

    def _with_commits(
        self, asset: Asset, recorded: Sequence[Step], history: ProjectHistory, states: Sequence[State], current: Period
    ) -> list[Step]:
        deployed = find_deployed_state(states, current)
        commits = GitSteps(asset, history, self.compiler, self.ingestion_accounts)
        built = merge_steps(recorded, commits.built(states[: deployed + 1], current.sql))
        # Commits that are not in the current SQL go first, so as not to separate it from the edits that led to it.
        return [*commits.unseen(states[deployed:], current.last_seen), *built]

    def _known_since(self, periods: Sequence[Period], git: _FileHistory) -> int | None:
        """The time from which every edit is known, by the records or by git."""
        current = periods[-1]
        times = []
        if periods[0].first_seen < min(current.last_seen, self.at):
            times.append(periods[0].first_seen)
        if git.history and current.sql:
            deployed = git.states[find_deployed_state(git.states, current)]
            # A clone that lacks the recorded template is behind, or is on another branch.
            if not current.template or words(current.template) == words(deployed.template):
                times.append(git.complete_since)
        # Nothing before `since` was looked for.
        return max(self.since, min(times)) if times else None

    def _with_former_inputs(self, asset: Asset, step: Step, sql: str) -> Edit:
        if not (sql and step.edit.earlier_sql):
            return step.edit
        former_inputs = self.compiler.former_inputs(asset, step.edit.earlier_sql, step.old, sql)
        return replace(step.edit, former_inputs=former_inputs)

    def _choose_periods(self, asset: Asset, versions: Sequence[SqlVersion], states: Sequence[State]) -> list[Period]:
        """The periods of the first source that has usable SQL at `at`, or else of the first that has any record."""
        unusable: list[Period] = []
        for source in SOURCES:
            recorded = [version for version in versions if version.source == source]
            # Where nothing was recorded by then, the first record since is the best there is.
            until = max(self.at, min((version.first_seen for version in recorded), default=0))
            periods = periods_of(asset, (version for version in recorded if version.first_seen <= until))
            periods = _periods_since(periods, self.since)
            self._compile_templates(asset, periods, states)
            if periods and periods[-1].sql:
                return periods
            unusable = unusable or periods
        return unusable

    def _compile_templates(self, asset: Asset, periods: Sequence[Period], states: Sequence[State]) -> None:
        """Compiles, in place, the periods that have only a template."""
        for period in reversed(periods):
            if period.sql or period.problem:
                continue
            wanted = (period.template, _project_of(period, states))
            compiled = [other for other in periods if other.newest.sql and other.template]
            try:
                if compiled:
                    known = (compiled[-1].template, _project_of(compiled[-1], states))
                    period.sql = self.compiler.compile_like(asset, compiled[-1].sql, known, wanted)
                else:
                    period.sql = self.compiler.compile(asset, *wanted)
            except Unrenderable as why:
                period.problem = f"only its template is on record, and {why}"

    def _period_from_git(self, asset: Asset, state: State) -> Period:
        version = SqlVersion(
            asset=asset.urn, source="dbt", origin="git", template=state.template, first_seen=self.at, last_seen=self.at
        )
        try:
            return Period([version], sql=self.compiler.compile(asset, *state.source))
        except Unrenderable as why:
            return Period([version], problem=f"only its file in git is on record, and {why}")

    def _read_git(self, asset: Asset) -> _FileHistory:
        """The states of the asset's file up to `at`. Empty if it has no file, or if git cannot be read."""
        location = file_of(self.repositories, asset, by_name=True)
        if location is None:
            return NO_FILE_HISTORY
        repository, file = location
        key = (repository.project, repository.path)
        with suppress(GitFailure, NoDraft):
            if key not in self._histories:
                # Stays None if the clone cannot be read, so that it is tried only once.
                self._histories[key] = None
                self._histories[key] = ProjectHistory(Clone(repository, self.base), since=self.since - DEPLOYED_WITHIN)
            if history := self._histories[key]:
                states, since = history.states(asset, file)
                if since <= self.at:
                    states = [state for state in states if not state.commit or state.commit.at <= self.at]
                    return _FileHistory(history, states, since)
        return NO_FILE_HISTORY


def _periods_since(periods: list[Period], since: int) -> list[Period]:
    """Leaves out the periods that had ended by then."""
    started = sum(period.first_seen < since for period in periods)
    return periods[max(0, started - 1) :]


def _project_of(period: Period, states: Sequence[State]) -> Project:
    return states[find_deployed_state(states, period)].project if states else Project()

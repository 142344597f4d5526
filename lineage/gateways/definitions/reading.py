"""The SQL that builds tables, and its recent edits: from DataHub, from what the server has kept, and from git."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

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
from lineage.gateways.definitions.compiling import Compiler
from lineage.gateways.definitions.edits import GitSteps, Step, combined, deployed_state, recorded_steps
from lineage.gateways.definitions.periods import Period, periods_of
from lineage.gateways.definitions.versions import SOURCES, SqlVersion
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.commits import ProjectHistory, State
from lineage.gateways.repositories.git import GitFailure
from lineage.gateways.repositories.policy import RepositoryPolicy, file_of

NO_SQL = "neither DataHub nor an uploaded manifest has its SQL"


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
    """One for each asset, in their order, as things stood at `at`. Each `problem` completes "because".

    Raises only what the catalog does. A repository that cannot be read adds no edits, and nothing to `known_since`.
    """
    versions = _read_versions(catalog, assets, memory, since)
    reader = _Reader(Compiler(catalog, assets, since=since), repositories, base, ingestion_accounts, since, at)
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
    memory.keep_sql([version for found in versions.values() for version in found if not version.problem])
    for version in remembered:
        versions[version.asset].append(version)
    return versions


class _Reader:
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
        history, states, committed_since = self._read_git(asset)
        periods = self._periods(asset, versions, states)
        if not periods and states:
            periods = [self._from_git(asset, states[-1])]
        if not periods:
            return Definition(asset=asset.urn, problem=NO_SQL)
        current = periods[-1]
        steps = recorded_steps(asset, periods, self.ingestion_accounts)
        known = [periods[0].first_seen] if periods[0].first_seen < min(current.last_seen, self.at) else []
        if history and current.sql:
            deployed = deployed_state(states, current)
            git = GitSteps(asset, history, self.compiler, self.ingestion_accounts)
            # A clone that lacks the recorded template is behind, or is of another branch.
            if not current.template or words(current.template) == words(states[deployed].template):
                known.append(committed_since)
            steps = combined(steps, git.built(states[: deployed + 1], current.sql))
            # They are not in `sql`, so they must not come between it and the edits that led to it.
            steps = [*git.unseen(states[deployed:], current.last_seen), *steps]
        return Definition(
            asset=asset.urn,
            sql=current.sql,
            origin=current.newest.origin,
            problem=current.problem,
            edits=tuple(self._finish(asset, step, current.sql) for step in steps[::-1] if step.edit.at >= self.since),
            # Nothing before `since` was looked for.
            known_since=max(self.since, min(known)) if known else None,
        )

    def _finish(self, asset: Asset, step: Step, sql: str) -> Edit:
        if not (sql and step.edit.earlier_sql):
            return step.edit
        former_inputs = self.compiler.former_inputs(asset, step.edit.earlier_sql, step.old, sql)
        return replace(step.edit, former_inputs=former_inputs)

    def _periods(self, asset: Asset, versions: Sequence[SqlVersion], states: Sequence[State]) -> list[Period]:
        """Of the first source that has usable SQL for `at`; failing that, of the first that has any."""
        unusable: list[Period] = []
        for source in SOURCES:
            recorded = [version for version in versions if version.source == source]
            # Where nothing was recorded by then, the first record since is the best there is.
            until = max(self.at, min((version.first_seen for version in recorded), default=0))
            periods = periods_of(asset, (version for version in recorded if version.first_seen <= until))
            periods = _from(periods, self.since)
            self._compile(asset, periods, states)
            if periods and periods[-1].sql:
                return periods
            unusable = unusable or periods
        return unusable

    def _compile(self, asset: Asset, periods: Sequence[Period], states: Sequence[State]) -> None:
        """Gives SQL to those that have only a template."""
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

    def _from_git(self, asset: Asset, state: State) -> Period:
        version = SqlVersion(
            asset=asset.urn, source="dbt", origin="git", template=state.template, first_seen=self.at, last_seen=self.at
        )
        try:
            return Period([version], sql=self.compiler.compile(asset, *state.source))
        except Unrenderable as why:
            return Period([version], problem=f"only its file in git is on record, and {why}")

    def _read_git(self, asset: Asset) -> tuple[ProjectHistory | None, list[State], int]:
        """The file's states up to `at`, and the time from which they are complete."""
        found = file_of(self.repositories, asset, by_name=True)
        if found is None:
            return None, [], 0
        repository, file = found
        key = (repository.project, repository.path)
        with suppress(GitFailure, NoDraft):
            if key not in self._histories:
                self._histories[key] = None
                self._histories[key] = ProjectHistory(Clone(repository, self.base), since=self.since - DEPLOYED_WITHIN)
            if history := self._histories[key]:
                states, since = history.states(asset, file)
                if since <= self.at:
                    return history, [one for one in states if not one.commit or one.commit.at <= self.at], since
        return None, [], 0


def _from(periods: list[Period], since: int) -> list[Period]:
    """Without those that had ended by then."""
    started = sum(period.first_seen < since for period in periods)
    return periods[max(0, started - 1) :]


def _project_of(period: Period, states: Sequence[State]) -> Project:
    return states[deployed_state(states, period)].project if states else Project()

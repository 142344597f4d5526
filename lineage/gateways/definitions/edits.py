"""The edits to one table's SQL: from recorded versions, from git, and the two merged."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.definitions import Edit
from lineage.core.snapshot import Asset
from lineage.core.times import format_time
from lineage.core.urns import name_of
from lineage.fixes.compiled import normalized_words
from lineage.fixes.merging import words
from lineage.fixes.templates import Unrenderable
from lineage.gateways.definitions.compiler import Compiler, dialect_for
from lineage.gateways.definitions.periods import Period
from lineage.gateways.repositories.commits import ProjectHistory, State


class Step(msgspec.Struct, frozen=True):
    """An edit, with the templates before and after it where there are any."""

    edit: Edit
    old: str
    new: str


def recorded_steps(asset: Asset, periods: Sequence[Period], ingestion_accounts: Sequence[str]) -> list[Step]:
    """Oldest first."""
    dialect = dialect_for(asset)
    steps = []
    for older, newer in pairwise(periods):
        if older.sql and newer.sql and normalized_words(older.sql, dialect) == normalized_words(newer.sql, dialect):
            continue
        actor = newer.versions[0].actor
        edit = Edit(
            earlier_sql=older.sql,
            after=min(older.last_seen, newer.first_seen),
            at=newer.first_seen,
            origin=older.newest.origin,
            reproduce=older.newest.reproduce,
            author=name_of(actor) if is_person(actor, ingestion_accounts) else "",
            problem=older.problem,
        )
        steps.append(Step(edit, older.template, newer.template))
    return steps


def find_deployed_state(states: Sequence[State], current: Period) -> int:
    """The index of the git state that the recorded SQL was compiled from. Later states may not have been built."""
    in_time = [index for index, state in enumerate(states) if not state.commit or state.commit.at <= current.last_seen]
    recorded = words(current.template)
    matching = [index for index, state in enumerate(states) if recorded and words(state.template) == recorded]
    if both := set(in_time) & set(matching):
        return max(both)
    return matching[0] if matching else in_time[-1]


class GitSteps:
    def __init__(
        self, asset: Asset, history: ProjectHistory, compiler: Compiler, ingestion_accounts: Sequence[str]
    ) -> None:
        self.asset = asset
        self.history = history
        self.compiler = compiler
        self.ingestion_accounts = ingestion_accounts

    def built(self, states: Sequence[State], sql: str) -> list[Step]:
        """The edits that led to the last state, oldest first. `sql` is that state, compiled."""
        steps = []
        compiled_state = states[-1]
        for older, newer in reversed(list(pairwise(states))):
            if not self._differ(older, newer):
                continue
            try:
                sql = self.compiler.compile_like(self.asset, sql, compiled_state.source, older.source)
            except Unrenderable as why:
                steps.append(self._step(older, newer, "", f"the SQL from before it cannot be compiled: {why}"))
            else:
                compiled_state = older
                steps.append(self._step(older, newer, sql, ""))
        return steps[::-1]

    def unseen(self, states: Sequence[State], last_seen: int) -> list[Step]:
        """The commits since the SQL was last recorded. A build may have used them, so they are reported as suspects."""
        problem = (
            "it is newer than the last record of the SQL, "
            f"from {format_time(last_seen)}, so it is not known whether it "
            "has been built. Ingest dbt's artifacts into DataHub, or upload them with `headwater send dbt`"
        )
        return [
            self._step(older, newer, "", problem)
            for older, newer in pairwise(states)
            if newer.commit and newer.commit.at > last_seen and self._differ(older, newer)
        ]

    def _differ(self, older: State, newer: State) -> bool:
        has_same_macros_and_vars = older.project.used_by(older.template) == newer.project.used_by(newer.template)
        if has_same_macros_and_vars and words(older.template) == words(newer.template):
            return False
        with suppress(Unrenderable):
            old, new = (self.compiler.compile_partly(self.asset, *state.source) for state in (older, newer))
            return normalized_words(old, dialect_for(self.asset)) != normalized_words(new, dialect_for(self.asset))
        return True

    def _step(self, older: State, newer: State, earlier_sql: str, problem: str) -> Step:
        commit = newer.commit
        assert commit is not None, "Only the oldest state has no commit."
        author = self.history.author(newer)
        name, _, address = author.removesuffix(">").partition(" <")
        is_human = "[bot]" not in name and all(
            is_person(identity, self.ingestion_accounts) for identity in (name, address or name)
        )
        edit = Edit(
            earlier_sql=earlier_sql,
            after=commit.at,
            at=commit.at,
            origin="git",
            reproduce=newer.reproduce,
            commit=commit.id,
            subject=commit.subject,
            author=author if is_human else "",
            problem=problem,
        )
        return Step(edit, older.template, newer.template)


def merge_steps(recorded: Sequence[Step], committed: Sequence[Step]) -> list[Step]:
    """Each change once, oldest first. One recorded change can cover several commits, which are then preferred."""
    steps: list[Step] = []
    waiting = list(committed)
    for record in recorded:
        start, end = _commits_behind(record, waiting)
        commits = waiting[start:end]
        steps += waiting[:start]
        waiting = waiting[end:]
        if len(commits) == 1:
            steps.append(_merge_step(record, commits[0]))
        elif commits and (all(step.edit.earlier_sql for step in commits[1:]) or not record.edit.earlier_sql):
            steps += [_merge_step(record, commits[0]), *(_dated_by_record(record, step) for step in commits[1:])]
        else:
            steps.append(record)
    return [*steps, *waiting]


def _commits_behind(record: Step, commits: Sequence[Step]) -> tuple[int, int]:
    """The start and end of the slice of `commits` that make up the recorded change."""
    earlier = [step for step in commits if step.edit.at <= record.edit.at]
    if words(record.old) != words(record.new):
        return _match_by_template(record, earlier)
    # The template is unchanged, so a macro or a variable changed, and only the times can tell which commits did it.
    start = sum(step.edit.at <= record.edit.after for step in earlier)
    if start == len(earlier):
        start = sum(step.edit.at <= record.edit.after - DEPLOYED_WITHIN for step in earlier)
    return start, len(earlier)


def _match_by_template(record: Step, commits: Sequence[Step]) -> tuple[int, int]:
    """The latest slice that leads from the old template to the new, as a file may have gone back and forth."""
    old = words(record.old)
    new = words(record.new)
    for end in range(len(commits), 0, -1):
        starts = [start for start in range(end) if words(commits[start].old) == old]
        if starts and words(commits[end - 1].new) == new:
            return starts[-1], end
    return len(commits), len(commits)


def _dated_by_record(record: Step, commit: Step) -> Step:
    return replace(commit, edit=replace(commit.edit, at=record.edit.at))


def _merge_step(record: Step, commit: Step) -> Step:
    """The commit, with the record's earlier SQL if it has any: what dbt compiled is better than our rendering."""
    step = _dated_by_record(record, commit)
    if not record.edit.earlier_sql:
        return step
    edit = replace(step.edit, earlier_sql=record.edit.earlier_sql, origin=record.edit.origin, problem="")
    return replace(step, edit=edit)
